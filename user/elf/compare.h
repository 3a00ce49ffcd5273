/* SPDX-License-Identifier: BSD-3-Clause */
/* How two files that carry one build id relate. */
#pragma once

#include "base/util.h"

enum elf_relation {
	ELF_IDENTICAL,
	/* One program, stripped to different degrees. */
	ELF_TWINS,
	/* Twins, of which only the second has a symbol table. */
	ELF_SECOND_HAS_SYMBOLS,
	/* The first is the beginning of the second. */
	ELF_FIRST_CUT_SHORT,
	ELF_DIFFERENT,
};

/* Returns an enum elf_relation or a negative errno. Reads each file at most twice over. */
int elf_compare(int first, int second);
/* Whether the file is ELF, and holds all that its headers point to. */
bool elf_is_whole(int fd);
