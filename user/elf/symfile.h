/* SPDX-License-Identifier: BSD-3-Clause */
/* A debug file made from a list of functions, for a kernel module whose own file is not at hand. */
#pragma once

#include "base/buf.h"
#include "base/build_id.h"

/* Zeroed means empty. */
struct elf_symfile {
	struct buf symbols;
	struct buf names;
};

void elf_symfile_release(struct elf_symfile *file);
/* @offset counts from the start of the code. A function ends where the next one starts. */
void elf_symfile_add(struct elf_symfile *file, const char *name, uint64_t offset, bool global);
/*
 * Fills the empty @out with a relocatable ELF file for this machine, with @id and @text_size bytes
 * of code that it does not hold. Returns 0, -ENODATA if no function was added, or -ENOMEM.
 */
int elf_symfile_write(struct elf_symfile *file, const struct build_id *id, uint64_t text_size,
		      struct buf *out);
