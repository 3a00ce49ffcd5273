/* SPDX-License-Identifier: BSD-3-Clause */
/* Hostile strings, made safe to show. */
#pragma once

#include "base/buf.h"

/* Decodes the character at @s. Returns its length, or 0 at the end or at invalid UTF-8. */
size_t text_decode(const char *s, uint32_t *code);

/* Appends @s, with \xNN for each byte of invalid UTF-8 and of a control or bidi character. */
void text_escape(struct buf *out, const char *s);
