/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the workloads share. Each build has its own NAME, and so its own id and its own function
 * burn_NAME(). A thread takes that name while it runs the function, which tells a test where its
 * samples belong without trusting the mappings under test.
 */
#pragma once

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define QUOTE_(a) #a
#define QUOTE(a) QUOTE_(a)
#define BURN PASTE(burn_, NAME)

#define must(condition)                           \
	do {                                      \
		if (!(condition))                 \
			err(1, "%s", #condition); \
	} while (0)

typedef void burn_fn(void);
burn_fn BURN;

/* Refers to nothing outside itself, so it runs wherever its bytes are mapped. */
void BURN(void)
{
	for (volatile int i = 0; i < 50000; i++)
		;
}

static inline long long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

/* Time off the CPU does not count, not even time for which a whole guest was held up. */
static inline void work(const char *name, burn_fn *burn, long ms)
{
	const long long longest_step = 2000;
	char old_name[16];

	prctl(PR_GET_NAME, old_name);
	prctl(PR_SET_NAME, name);
	for (long long left = ms * 1000LL, last = now_us(); left > 0;) {
		long long step;

		burn();
		step = now_us() - last;
		last += step;
		left -= step < longest_step ? step : longest_step;
	}
	prctl(PR_SET_NAME, old_name);
}

static inline void work_here(long ms)
{
	work(QUOTE(NAME), BURN, ms);
}

static inline long number(const char *text)
{
	return strtol(text, NULL, 0);
}

static inline void touch(const char *path)
{
	must(close(creat(path, 0644)) == 0);
}

static inline void await(const char *path)
{
	while (access(path, F_OK))
		usleep(20000);
}
