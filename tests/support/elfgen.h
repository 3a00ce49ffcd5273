/* SPDX-License-Identifier: BSD-3-Clause */
/* Seeded ELF files for the readers of build ids. One seed always gives the same bytes. */
#pragma once

#include "base/buf.h"
#include "base/build_id.h"

enum elfgen_flags {
	/* Damaged afterwards: cut short, or with looping, oversized or random fields. */
	ELFGEN_MALFORMED = 1 << 0,
	ELFGEN_BIG_ENDIAN = 1 << 1,
};

struct elfgen {
	struct buf bytes;
	/* What a reader of the segments alone must find, before any damage. */
	struct build_id segment_id;
	/* What a reader that goes on to the sections must find, before any damage. */
	struct build_id id;
};

void elfgen_make(struct elfgen *file, uint64_t seed, unsigned int flags);
/* A plain file with @id, or with none if that is NULL, that loads @size bytes of @fill. */
void elfgen_plain(struct elfgen *file, const struct build_id *id, size_t size, char fill);
void elfgen_release(struct elfgen *file);

/* What libelf finds in the segments or, if it may look there, in the sections. */
struct build_id elfgen_ask_libelf(const struct elfgen *file, bool sections_too);
