// SPDX-License-Identifier: BSD-3-Clause
/*
 * Makes tracepoints fire a known number of times. Takes its arguments as steps:
 *   seek N        calls lseek(-1, i, i % 3) for each i below N
 *   probed N      calls burn_NAME() N times
 *   access PATH, open PATH, name COMM, kill SIGNAL, fault PAGES, nap TIMES
 *   spread        a little of everything, under the thread name "spread"
 *   touch FILE, await FILE, exec PROGRAM ARGUMENT...
 *   thread STEP..., child STEP...   runs the steps up to "end" there, and goes on with the others
 * It ends once its threads and children have.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "work.h"

static void seek(long count)
{
	for (long i = 0; i < count; i++)
		lseek(-1, i, (int)(i % 3));
}

static void probed(long count)
{
	while (count--)
		BURN();
}

static void fault(long pages)
{
	long page = getpagesize();
	char *memory = mmap(NULL, pages * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must(memory != MAP_FAILED);
	madvise(memory, pages * page, MADV_NOHUGEPAGE);
	for (long i = 0; i < pages; i++)
		memory[i * page] = 1;
	must(munmap(memory, pages * page) == 0);
}

static void nap(long times)
{
	while (times--)
		usleep(2000);
}

static void on_signal(int unused)
{
}

static void send_signal(long which)
{
	signal((int)which, on_signal);
	must(kill(getpid(), (int)which) == 0);
}

/* Strings on either side of the 63 bytes at which some kernels cut them. */
static void pass_strings(void)
{
	char path[100];

	for (int len = 60; len < 67; len++) {
		snprintf(path, sizeof(path), "/\t\x7f\x9f\xa0%0*d", len - 5, len);
		syscall(SYS_renameat2, AT_FDCWD, path, AT_FDCWD, path + 50, 0);
	}
}

static void write_to_disk(void)
{
	int fd = open("spread.out", O_WRONLY | O_CREAT | O_TRUNC, 0600);
	char text[200];

	memset(text, 'x', sizeof(text));
	must(write(fd, text, 5) == 5 && write(fd, text, sizeof(text)) == sizeof(text));
	must(fsync(fd) == 0 && close(fd) == 0);
}

static void spread(void)
{
	prctl(PR_SET_NAME, "spread");
	seek(5);
	probed(3);
	fault(4);
	nap(3);
	send_signal(SIGUSR1);
	pass_strings();
	write_to_disk();
	if (!fork()) {
		execl("/bin/true", "true", NULL);
		_exit(1);
	}
	wait(NULL);
	prctl(PR_SET_NAME, "done");
}

static void take_step(const char *verb, const char *word)
{
	static const struct {
		const char *verb;
		void (*fn)(long);
	} counted[] = { { "seek", seek },
			{ "probed", probed },
			{ "fault", fault },
			{ "nap", nap },
			{ "kill", send_signal } };

	for (size_t i = 0; i < sizeof(counted) / sizeof(counted[0]); i++) {
		if (!strcmp(verb, counted[i].verb))
			counted[i].fn(number(word));
	}
	if (!strcmp(verb, "access"))
		syscall(SYS_faccessat, AT_FDCWD, *word ? word : NULL, F_OK);
	else if (!strcmp(verb, "open"))
		close(open(word, O_RDONLY));
	else if (!strcmp(verb, "name"))
		prctl(PR_SET_NAME, word);
	else if (!strcmp(verb, "touch"))
		touch(word);
	else if (!strcmp(verb, "await"))
		await(word);
}

static char **find_end(char **step)
{
	for (int depth = 0; *step; step++) {
		depth += !strcmp(*step, "thread") || !strcmp(*step, "child");
		if (!strcmp(*step, "end") && !--depth)
			return step;
	}
	return step - 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the steps nest. */
static void *take_steps(void *steps)
{
	pthread_t threads[8];
	int nr_threads = 0;

	for (char **step = steps; *step && strcmp(*step, "end") != 0; step++) {
		if (!strcmp(*step, "thread")) {
			must(pthread_create(&threads[nr_threads++], NULL, take_steps, step + 1) ==
			     0);
			step = find_end(step);
		} else if (!strcmp(*step, "child")) {
			if (!fork())
				_exit(take_steps(step + 1) != NULL);
			step = find_end(step);
		} else if (!strcmp(*step, "exec")) {
			must(execv(step[1], step + 1) == 0);
		} else if (!strcmp(*step, "spread")) {
			spread();
		} else {
			take_step(step[0], step[1]);
			step++;
		}
	}
	while (nr_threads)
		pthread_join(threads[--nr_threads], NULL);
	while (wait(NULL) > 0)
		;
	return NULL;
}

int main(int argc, char **argv)
{
	take_steps(argv + 1);
	return 0;
}
