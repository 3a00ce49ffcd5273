/* SPDX-License-Identifier: BSD-3-Clause */
/* Scope-based cleanup: a variable owns its resource until take_ptr() or take_fd() moves it out. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define auto_with(fn) __attribute__((cleanup(fn), unused))

/* After DEFINE_AUTO(struct foo, foo_free), auto_ptr(foo_free) marks an owning struct foo *. */
#define DEFINE_AUTO(type, destructor)                  \
	static inline void auto_##destructor(type **p) \
	{                                              \
		if (*p)                                \
			destructor(*p);                \
	}
#define auto_ptr(destructor) auto_with(auto_##destructor)

static inline void free_indirect(void *p)
{
	free(*(void **)p);
}

/* Closes *@fd if it is open, and marks it closed. */
static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

DEFINE_AUTO(FILE, fclose)
DEFINE_AUTO(DIR, closedir)

#define auto_free auto_with(free_indirect)
#define auto_close auto_with(close_fd)
#define auto_fclose auto_ptr(fclose)
#define auto_closedir auto_ptr(closedir)

#define take_ptr(p)                         \
	({                                  \
		__typeof__(p) taken_ = (p); \
		(p) = NULL;                 \
		taken_;                     \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
