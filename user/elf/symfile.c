// SPDX-License-Identifier: BSD-3-Clause
#include "elf/symfile.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

#if defined(__x86_64__)
#define HOST_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define HOST_MACHINE EM_AARCH64
#else
#error "unsupported architecture"
#endif

enum {
	SECTION_TEXT = 1,
	SECTION_NOTE,
	SECTION_SYMTAB,
	SECTION_STRTAB,
	NR_SECTIONS
};

struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[NR_SECTIONS];
};

struct id_note {
	Elf64_Nhdr header;
	char name[sizeof(ELF_NOTE_GNU)];
	uint8_t id[BUILD_ID_MAX];
};

void elf_symfile_release(struct elf_symfile *file)
{
	buf_release(&file->symbols);
	buf_release(&file->names);
}

static uint32_t add_name(struct elf_symfile *file, const char *name)
{
	size_t offset = file->names.len ?: 1;

	buf_add_zeros(&file->names, offset - file->names.len);
	buf_add(&file->names, name, strlen(name) + 1);
	return offset;
}

void elf_symfile_add(struct elf_symfile *file, const char *name, uint64_t offset, bool global)
{
	/* Weak rather than local, which would have to be sorted to the front. */
	Elf64_Sym symbol = {
		.st_name = add_name(file, name),
		.st_info = ELF64_ST_INFO(global ? STB_GLOBAL : STB_WEAK, STT_FUNC),
		.st_shndx = SECTION_TEXT,
		.st_value = offset,
	};

	buf_add(&file->symbols, &symbol, sizeof(symbol));
}

static int by_value(const void *a, const void *b)
{
	const Elf64_Sym *x = a, *y = b;

	return (x->st_value > y->st_value) - (x->st_value < y->st_value);
}

static void set_sizes(Elf64_Sym *symbols, size_t count, uint64_t end)
{
	qsort(symbols, count, sizeof(*symbols), by_value);
	for (size_t i = count; i--;) {
		if (i + 1 < count && symbols[i + 1].st_value > symbols[i].st_value)
			end = symbols[i + 1].st_value;
		symbols[i].st_size = end - symbols[i].st_value;
	}
}

static void lay_out(struct headers *headers, struct elf_symfile *file, uint64_t text_size,
		    uint64_t note_size)
{
	Elf64_Shdr *sections = headers->sections;
	uint64_t offset = sizeof(*headers);

	sections[SECTION_TEXT] = (Elf64_Shdr){ .sh_name = add_name(file, ".text"),
					       .sh_type = SHT_NOBITS,
					       .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
					       .sh_size = text_size };
	sections[SECTION_NOTE] = (Elf64_Shdr){ .sh_name = add_name(file, ".note.gnu.build-id"),
					       .sh_type = SHT_NOTE,
					       .sh_size = note_size,
					       .sh_addralign = 4 };
	sections[SECTION_SYMTAB] = (Elf64_Shdr){ .sh_name = add_name(file, ".symtab"),
						 .sh_type = SHT_SYMTAB,
						 .sh_size = sizeof(Elf64_Sym) + file->symbols.len,
						 .sh_link = SECTION_STRTAB,
						 .sh_info = 1,
						 .sh_entsize = sizeof(Elf64_Sym) };
	sections[SECTION_STRTAB].sh_name = add_name(file, ".strtab");
	sections[SECTION_STRTAB].sh_type = SHT_STRTAB;
	sections[SECTION_STRTAB].sh_size = file->names.len;
	for (int i = SECTION_NOTE; i < NR_SECTIONS; i++) {
		sections[i].sh_offset = offset;
		offset = align_up(offset + sections[i].sh_size, 8);
	}
}

int elf_symfile_write(struct elf_symfile *file, const struct build_id *id, uint64_t text_size,
		      struct buf *out)
{
	struct id_note note = { .header = { sizeof(note.name), id->size, NT_GNU_BUILD_ID },
				.name = ELF_NOTE_GNU };
	size_t note_size = offsetof(struct id_note, id) + align_up(id->size, 4);
	struct headers headers = {};

	if (!file->symbols.len)
		return file->symbols.err ?: -ENODATA;
	headers.file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_REL,
		.e_machine = HOST_MACHINE,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct headers, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = NR_SECTIONS,
		.e_shstrndx = SECTION_STRTAB,
	};
	memcpy(note.id, id->data, sizeof(note.id));
	set_sizes(buf_items(&file->symbols, Elf64_Sym), buf_count(&file->symbols, Elf64_Sym),
		  text_size);
	lay_out(&headers, file, text_size, note_size);

	buf_add(out, &headers, sizeof(headers));
	buf_add(out, &note, note_size);
	buf_add_zeros(out, align_up(note_size, 8) - note_size + sizeof(Elf64_Sym));
	buf_add(out, file->symbols.data, file->symbols.len);
	buf_add(out, file->names.data, file->names.len);
	return file->symbols.err ?: file->names.err ?: out->err;
}
