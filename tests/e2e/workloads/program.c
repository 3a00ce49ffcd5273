// SPDX-License-Identifier: BSD-3-Clause
/*
 * Takes its arguments as steps: a number of milliseconds to work, or
 *   touch FILE, await FILE   to keep in step with a script
 *   clock MS, syscalls MS    to work in the vdso, or in the kernel
 *   exec PROGRAM ARGUMENT...
 */
#include "work.h"

static void ask_clock(void)
{
	struct timespec now;

	/* The coarse clock needs no system call, whatever the clock source is. */
	for (int i = 0; i < 1000; i++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

static void ask_kernel(void)
{
	for (int i = 0; i < 100; i++)
		getppid();
}

int main(int argc, char **argv)
{
	for (char **step = argv + 1; *step; step++) {
		if (!strcmp(*step, "touch"))
			touch(*++step);
		else if (!strcmp(*step, "await"))
			await(*++step);
		else if (!strcmp(*step, "clock"))
			work("clock", ask_clock, number(*++step));
		else if (!strcmp(*step, "syscalls"))
			work("syscalls", ask_kernel, number(*++step));
		else if (!strcmp(*step, "exec"))
			must(execv(step[1], step + 1) == 0);
		else
			work_here(number(*step));
	}
	return 0;
}
