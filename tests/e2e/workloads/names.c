// SPDX-License-Identifier: BSD-3-Clause
/*
 * usage: names MS
 * Works in functions that tests rename with objcopy, and then behind a last call.
 */
#include "work.h"

#define DEFINE_WORKER(name)                              \
	static void name(void)                           \
	{                                                \
		for (volatile int i = 0; i < 50000; i++) \
			;                                \
	}

DEFINE_WORKER(worker0)
DEFINE_WORKER(worker1)
DEFINE_WORKER(worker2)
DEFINE_WORKER(worker3)
DEFINE_WORKER(worker4)
DEFINE_WORKER(worker5)
DEFINE_WORKER(worker6)

static __attribute__((noreturn)) void finish(long ms)
{
	work_here(ms);
	exit(0);
}

/* Its call returns to the first byte of the next function. */
static __attribute__((noreturn)) void end_with_a_call(long ms)
{
	finish(ms);
}

int main(int argc, char **argv)
{
	burn_fn *const workers[] = {
		worker0, worker1, worker2, worker3, worker4, worker5, worker6
	};

	must(argc == 2);
	for (size_t i = 0; i < sizeof(workers) / sizeof(*workers); i++)
		work("<i>;\n\"", workers[i], number(argv[1]));
	end_with_a_call(number(argv[1]));
}
