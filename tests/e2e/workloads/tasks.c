// SPDX-License-Identifier: BSD-3-Clause
/*
 * usage: tasks HOW MS [ARGUMENT...]
 * Works while processes and threads come and go. See main() for the ways.
 */
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "work.h"

static long ms;
static char **args;

static void reap(void)
{
	int status;

	while (wait(&status) > 0)
		must(status == 0);
}

static pthread_t spawn(void *(*fn)(void *), void *arg)
{
	pthread_t thread;

	must(pthread_create(&thread, NULL, fn, arg) == 0);
	return thread;
}

static void *run_work(void *unused)
{
	work_here(ms);
	return NULL;
}

static void *run_program(void *unused)
{
	execv(args[0], args);
	err(1, "%s", args[0]);
}

/* The children are all alive at once, and take turns on the CPUs. */
static void fork_workers(void)
{
	int gate[2];
	char byte;

	must(pipe(gate) == 0);
	for (long n = number(args[0]); n > 0; n--) {
		if (fork())
			continue;
		close(gate[1]);
		must(read(gate[0], &byte, 1) == 0);
		work_here(ms);
		_exit(0);
	}
	close(gate[1]);
}

static void fork_storm(void)
{
	for (long n = number(args[0]); n > 0; n--) {
		if (!fork())
			_exit(0);
		reap();
	}
}

static void work_around_vfork(void)
{
	/* NOLINTBEGIN(clang-analyzer-*fork): work on borrowed memory is the case under test. */
	if (!vfork()) {
		work_here(ms);
		run_program(NULL);
	}
	/* NOLINTEND(clang-analyzer-*fork) */
	reap();
	work_here(ms);
}

static void exec_from_thread(void)
{
	work_here(ms);
	pthread_join(spawn(run_program, NULL), NULL);
}

/* Only a thread that starts after the main thread's end does any work. */
static void *outlive(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	usleep(50000);
	pthread_join(spawn(run_work, NULL), NULL);
	exit(0);
}

static void exit_main_first(void)
{
	spawn(outlive, (void *)pthread_self());
	syscall(SYS_exit, 0);
}

/* Two children, of which the second runs the program, have the same pid. */
static void reuse_pid(void)
{
	pid_t pid = fork();
	struct clone_args again = {
		.exit_signal = SIGCHLD,
		.set_tid = (uintptr_t)&pid,
		.set_tid_size = 1,
	};
	long child;

	if (!pid) {
		work_here(ms);
		_exit(0);
	}
	reap();
	child = syscall(SYS_clone3, &again, sizeof(again));
	must(child >= 0);
	if (!child)
		run_program(NULL);
}

/* Changing the protection of populated memory holds the mmap lock for writing throughout. */
static void *hold_mmap_lock(void *unused)
{
	const size_t size = 4 << 20;
	void *area = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	for (;;) {
		must(mprotect(area, size, PROT_NONE) == 0);
		must(mprotect(area, size, PROT_READ) == 0);
		must(munmap(mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1) == 0);
	}
}

static void work_beside_lock(void)
{
	spawn(hold_mmap_lock, NULL);
	work_here(ms);
}

/* Pretends to have been called from the address in the argument. */
static void forge_caller(void)
{
	void **frame = __builtin_frame_address(0);

	frame[1] = (void *)number(args[0]);
	work_here(ms);
	_exit(0);
}

static void exec_from_memfd(void)
{
	int in = open(args[0], O_RDONLY), out = memfd_create("app", MFD_CLOEXEC);
	char buf[4096];

	for (ssize_t n; (n = read(in, buf, sizeof(buf))) > 0;)
		must(write(out, buf, n) == n);
	must(fexecve(out, args, environ) == 0);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*fn)(void);
	} ways[] = {
		{ "fork", fork_workers },	   { "storm", fork_storm },
		{ "vfork", work_around_vfork },	   { "thread-exec", exec_from_thread },
		{ "main-exits", exit_main_first }, { "reuse-pid", reuse_pid },
		{ "lock", work_beside_lock },	   { "forge", forge_caller },
		{ "memfd", exec_from_memfd },
	};

	must(argc > 2);
	ms = number(argv[2]);
	args = argv + 3;
	for (size_t i = 0; i < sizeof(ways) / sizeof(ways[0]); i++) {
		if (strcmp(argv[1], ways[i].name))
			continue;
		ways[i].fn();
		reap();
		return 0;
	}
	errx(2, "cannot %s", argv[1]);
}
