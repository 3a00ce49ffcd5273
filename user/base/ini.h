/* SPDX-License-Identifier: BSD-3-Clause */
/* The configuration syntax of git and perf: [section], key = value, quotes and comments. */
#pragma once

#include "base/util.h"

struct ini_entry {
	unsigned int line;
	const char *problem; /* if set, what is wrong with the line, and there is nothing else */
	const char *key; /* "section.key", in lower case */
	const char *value; /* empty if the key stands alone */
};

/* Calls @fn for each setting and each bad line until it fails. Returns that failure, or -ENOMEM. */
int ini_parse(const char *text, int (*fn)(void *ctx, const struct ini_entry *entry), void *ctx);
