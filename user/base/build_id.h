/* SPDX-License-Identifier: BSD-3-Clause */
/* A build id as perf's formats hold it: its true length, cut to 20 bytes. */
#pragma once

#include "base/util.h"

#define BUILD_ID_MAX 20
#define BUILD_ID_HEX_SIZE (2 * BUILD_ID_MAX + 1)

/* @size 0 means no id. Bytes past @size are zero. */
struct build_id {
	uint8_t size;
	uint8_t data[BUILD_ID_MAX];
};

void build_id_set(struct build_id *id, const void *data, size_t size);
bool build_id_equal(const struct build_id *a, const struct build_id *b);
/* Returns @hex. */
char *build_id_format(const struct build_id *id, char hex[BUILD_ID_HEX_SIZE]);
/* Takes @len hex digits, an even number from 2 to 40. Returns 0 or -EINVAL. */
int build_id_parse(struct build_id *id, const char *hex, size_t len);

/* The id in hex, valid to the end of the enclosing block. */
#define build_id_hex(id) build_id_format(id, (char[BUILD_ID_HEX_SIZE]){ 0 })
