/* SPDX-License-Identifier: BSD-3-Clause */
/* How workloads get at the code of a build of library.c. */
#pragma once

#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <sys/mman.h>

#include "work.h"

/* hop_NAME() calls the next function of a list, so it is only ever a caller. */
struct hop;
typedef void hop_fn(const struct hop *rest);
struct hop {
	hop_fn *fn;
};

struct library {
	char name[16];
	void *handle;
	burn_fn *burn;
	hop_fn *hop;
};

static inline void *library_function(const struct library *library, const char *prefix)
{
	char symbol[32];

	snprintf(symbol, sizeof(symbol), "%s_%s", prefix, library->name);
	return dlsym(library->handle, symbol);
}

static inline struct library library_load(const char *path)
{
	struct library library = { .handle = dlopen(path, RTLD_NOW) };

	if (!library.handle)
		errx(1, "%s", dlerror());
	snprintf(library.name, sizeof(library.name), "%s",
		 (const char *)dlsym(library.handle, "library_name"));
	library.burn = library_function(&library, "burn");
	library.hop = library_function(&library, "hop");
	return library;
}
