// SPDX-License-Identifier: BSD-3-Clause
#include "elf/contents.h"

#include "elf/reader.h"

#define MAX_SECTIONS (1 << 18)

static bool has_section(int fd, uint32_t type, uint64_t flags)
{
	struct elf_reader elf;
	struct elf_part part;

	if (elf_reader_from_fd(&elf, fd))
		return false;
	for (uint32_t i = 0; i < MAX_SECTIONS && elf_read_section(&elf, i, &part); i++) {
		if (part.type == type && (part.flags & flags) == flags)
			return true;
	}
	return false;
}

bool elf_has_symbols(int fd)
{
	return has_section(fd, SHT_SYMTAB, 0);
}

bool elf_is_debug_file(int fd)
{
	return has_section(fd, SHT_NOBITS, SHF_EXECINSTR) &&
	       !has_section(fd, SHT_PROGBITS, SHF_EXECINSTR);
}
