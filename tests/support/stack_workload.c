// SPDX-License-Identifier: BSD-3-Clause
/* With -DSTANDALONE, a program of its own. */
#include "stack_workload.h"

#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define opaque __attribute__((noinline))
#define keep(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static opaque void leaf(void *pointer)
{
	keep(pointer);
}

/* The first call of each library function binds it. */
static opaque void library(void)
{
	struct timespec tick;

	/* Stepped slowly, clock_gettime() would never get through between two updates. */
	clock_getres(CLOCK_MONOTONIC, &tick);
	keep(getppid());
}

static opaque void large_frame(void)
{
	char space[100000];

	leaf(space);
	library();
	keep(space);
}

static opaque void growing_frame(size_t size)
{
	char *space = alloca(size);

	leaf(space);
	large_frame();
	keep(space);
}

/* For this pair gcc on x86-64 keeps the CFA in a register of its own, and then on the stack. */
static opaque void realigned_frame(size_t size)
{
	_Alignas(128) char aligned[128];
	char *space = alloca(size);

	leaf(aligned);
	growing_frame(size);
	keep(space);
}

static void on_signal(int number)
{
	realigned_frame(number);
	if (number == SIGUSR1)
		raise(SIGUSR2);
}

static opaque void nested_signals(void)
{
	static char other_stack[256 << 10];

	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
}

static int by_value(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void *idle(void *arg)
{
	return arg;
}

static opaque void new_tasks(void)
{
	pthread_t thread;

	if (!pthread_create(&thread, NULL, idle, NULL))
		pthread_join(thread, NULL);
	/* It keeps its return address in a register. */
	if (!vfork()) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
		_exit(0);
}

void stack_workload(void)
{
	int numbers[] = { 3, 1, 2 };
	volatile size_t size = 100;

	raise(SIGSTOP);
	realigned_frame(size);
	nested_signals();
	qsort(numbers, 3, sizeof(*numbers), by_value);
	new_tasks();
	keep(numbers);
}

#ifdef STANDALONE
int main(void)
{
	stack_workload();
	return 0;
}
#endif
