/* SPDX-License-Identifier: BSD-3-Clause */
/* The settings that we share with perf, from its configuration files. */
#pragma once

#include "base/cleanup.h"
#include "base/log.h"

enum perfconfig_build_id {
	PERFCONFIG_BUILD_ID_CACHE,
	PERFCONFIG_BUILD_ID_NO_CACHE, /* as -N */
	PERFCONFIG_BUILD_ID_SKIP, /* as -B */
	PERFCONFIG_BUILD_ID_MMAP, /* as --buildid-mmap */
};

struct perfconfig {
	/* buildid.dir, else ~/.debug. NULL if it is /dev/null, which turns the cache off. */
	char *buildid_dir;
	char *debuginfod; /* buildid-cache.debuginfod, or NULL */
	enum perfconfig_build_id record_build_id;
};

/*
 * Reads /etc/perfconfig and then ~/.perfconfig, or only $PERF_CONFIG, into a zeroed @config.
 * A line that makes no sense gets a warning and is left out. Returns 0 or -ENOMEM.
 */
int perfconfig_load(struct perfconfig *config, const struct logger *log);
void perfconfig_release(struct perfconfig *config);
#define auto_perfconfig auto_with(perfconfig_release)
