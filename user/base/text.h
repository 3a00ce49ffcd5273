/* SPDX-License-Identifier: BSD-3-Clause */
/* Strings, and hostile ones made safe to show. */
#pragma once

#include "base/buf.h"

/* What the kernel appends to the path of a file that has lost its name. */
#define DELETED_SUFFIX " (deleted)"

/* Whether the first @len bytes of @text end with @suffix. */
bool text_ends_with(const char *text, size_t len, const char *suffix);

/* Decodes the character at @s. Returns its length, or 0 at the end or at invalid UTF-8. */
size_t text_decode(const char *s, uint32_t *code);

/* Appends @s, with \xNN for each byte of invalid UTF-8 and of a control or bidi character. */
void text_escape(struct buf *out, const char *s);
