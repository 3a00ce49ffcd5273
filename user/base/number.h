/* SPDX-License-Identifier: BSD-3-Clause */
/* Numbers as people type them. Both return 0, -EINVAL or -ERANGE. */
#pragma once

#include "base/util.h"

/* Decimal digits and nothing else. */
int number_parse(const char *text, uint64_t *value);
/* Bytes, with an optional unit B, K, M, G or T in either case. KB and KiB are both 1024. */
int number_parse_size(const char *text, uint64_t *value);
