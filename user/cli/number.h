/* SPDX-License-Identifier: BSD-3-Clause */
/* Numbers as people type them. On failure the result is left alone. */
#pragma once

#include "base/util.h"

/* Decimal, from @min to @max. */
bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number);
/* Bytes, or with K, M, G or T for powers of 1024; "B" or "iB" may follow. */
bool parse_size(const char *text, uint64_t *bytes);
