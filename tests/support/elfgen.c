// SPDX-License-Identifier: BSD-3-Clause
#include "support/elfgen.h"

#include <gelf.h>
#include <string.h>

#define PAGE 4096
#define MAX_NOTE_PARTS 6

struct part {
	uint32_t type;
	uint64_t offset;
	uint64_t size;
	uint64_t align;
};

/* Where a number was written, so that damage can aim at it. */
struct field {
	size_t offset;
	size_t width;
};

struct maker {
	struct elfgen *file;
	uint64_t state;
	bool is_64;
	bool big_endian;
	struct buf segments;
	struct buf sections;
	struct buf fields;
};

/* splitmix64. */
static uint64_t next(struct maker *m)
{
	uint64_t z = m->state += 0x9e3779b97f4a7c15ULL;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
	z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
	return z ^ z >> 31;
}

static uint64_t below(struct maker *m, uint64_t limit)
{
	return next(m) % limit;
}

static bool one_in(struct maker *m, uint64_t n)
{
	return !below(m, n);
}

static size_t word(const struct maker *m)
{
	return m->is_64 ? 8 : 4;
}

static size_t file_header_size(const struct maker *m)
{
	return m->is_64 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
}

static size_t segment_header_size(const struct maker *m)
{
	return m->is_64 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
}

static void store(struct maker *m, struct field field, uint64_t value)
{
	for (size_t i = 0; i < field.width; i++, value >>= 8)
		m->file->bytes.data[field.offset + (m->big_endian ? field.width - 1 - i : i)] =
			value;
}

/* Writes a number at *@at, in space that exists, and moves past it. */
static void put(struct maker *m, size_t *at, size_t width, uint64_t value)
{
	struct field field = { *at, width };

	store(m, field, value);
	buf_add(&m->fields, &field, sizeof(field));
	*at += width;
}

/* Appends zeros, and returns where they start. */
static size_t grow(struct maker *m, size_t len)
{
	buf_add_zeros(&m->file->bytes, len);
	if (m->file->bytes.err)
		abort();
	return m->file->bytes.len - len;
}

static void pad(struct maker *m, size_t align)
{
	grow(m, align_up(m->file->bytes.len, align) - m->file->bytes.len);
}

static void add_note(struct maker *m, size_t align, const char *name, uint32_t type,
		     const void *desc, size_t desc_size)
{
	size_t name_size = *name ? strlen(name) + 1 : 0;
	size_t at = grow(m, sizeof(Elf32_Nhdr));

	put(m, &at, 4, name_size);
	put(m, &at, 4, desc_size);
	put(m, &at, 4, type);
	buf_add(&m->file->bytes, name, name_size);
	pad(m, align);
	buf_add(&m->file->bytes, desc, desc_size);
	pad(m, align);
}

static void fill_randomly(struct maker *m, unsigned char *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		data[i] = next(m);
}

/* Each is like a build id in all but one respect. */
static void add_decoy(struct maker *m, size_t align)
{
	static const char *const names[] = { "", "Go", "GNX", "GNU2", "Linux", "stapsdt" };
	unsigned char desc[600];
	size_t size = below(m, one_in(m, 8) ? sizeof(desc) : 33);

	fill_randomly(m, desc, size);
	if (one_in(m, 8))
		add_note(m, align, ELF_NOTE_GNU, NT_GNU_BUILD_ID, desc, 0);
	else if (one_in(m, 2))
		add_note(m, align, ELF_NOTE_GNU, NT_GNU_PROPERTY_TYPE_0, desc, size);
	else
		add_note(m, align, names[below(m, ARRAY_SIZE(names))], NT_GNU_BUILD_ID, desc, size);
}

static void add_id(struct maker *m, size_t align, struct build_id *first)
{
	static const size_t sizes[] = { 8, 16, 20, 20, 32 };
	unsigned char desc[64];
	size_t size = one_in(m, 4) ? 1 + below(m, sizeof(desc)) :
				     sizes[below(m, ARRAY_SIZE(sizes))];

	fill_randomly(m, desc, size);
	add_note(m, align, ELF_NOTE_GNU, NT_GNU_BUILD_ID, desc, size);
	if (!first->size)
		build_id_set(first, desc, size);
}

/* Moves on: not at all, by megabytes, or to just short of a page boundary. */
static void wander(struct maker *m)
{
	if (one_in(m, 32))
		grow(m, (1 << 20) + below(m, 3 << 20));
	if (one_in(m, 2)) {
		pad(m, PAGE);
		grow(m, PAGE - 8 * below(m, 8));
	}
	pad(m, 8);
}

static struct part add_notes(struct maker *m, struct build_id *first)
{
	struct part part = { .align = one_in(m, 3) ? 8 : 4 };
	size_t decoys = below(m, one_in(m, 8) ? 200 : 3);

	wander(m);
	/* Notes of the smaller alignment need not start at the larger. */
	if (part.align == 4 && one_in(m, 2))
		grow(m, 4);
	part.offset = m->file->bytes.len;
	for (size_t i = 0; i < decoys; i++)
		add_decoy(m, part.align);
	while (one_in(m, 3))
		add_id(m, part.align, first);
	add_decoy(m, part.align);
	part.size = m->file->bytes.len - part.offset;
	if (part.align == 4 && one_in(m, 8))
		part.align = below(m, 2);
	return part;
}

static void list(struct buf *table, uint32_t type, struct part part)
{
	part.type = type;
	buf_add(table, &part, sizeof(part));
}

/* Parts are listed against their order in the file, which a reader must not go by. */
static void add_note_parts(struct maker *m)
{
	struct build_id ids[MAX_NOTE_PARTS] = {}, section_id = {};
	struct part parts[MAX_NOTE_PARTS];
	size_t count = below(m, MAX_NOTE_PARTS + 1);

	for (size_t i = 0; i < count; i++)
		parts[i] = add_notes(m, &ids[i]);
	while (count--) {
		bool in_segment = !one_in(m, 4);

		for (size_t i = below(m, one_in(m, 16) ? 100 : 3); i; i--)
			list(&m->segments, PT_LOAD, parts[count]);
		if (in_segment) {
			list(&m->segments, PT_NOTE, parts[count]);
			if (!m->file->segment_id.size)
				m->file->segment_id = ids[count];
		}
		if (!in_segment || one_in(m, 2)) {
			list(&m->sections, SHT_NOTE, parts[count]);
			if (!section_id.size)
				section_id = ids[count];
		}
	}
	m->file->id = m->file->segment_id.size ? m->file->segment_id : section_id;
}

static void put_segment(struct maker *m, size_t *at, const struct part *part)
{
	put(m, at, 4, part->type);
	if (m->is_64)
		put(m, at, 4, PF_R | PF_X);
	/* The offset, and two addresses to match. */
	for (int i = 0; i < 3; i++)
		put(m, at, word(m), part->offset);
	put(m, at, word(m), part->size);
	put(m, at, word(m), part->size);
	if (!m->is_64)
		put(m, at, 4, PF_R | PF_X);
	put(m, at, word(m), part->align);
}

static void put_section(struct maker *m, size_t *at, const struct part *part)
{
	put(m, at, 4, 0);
	put(m, at, 4, part->type);
	*at += 2 * word(m);
	put(m, at, word(m), part->offset);
	put(m, at, word(m), part->size);
	*at += 8;
	put(m, at, word(m), part->align);
	*at += word(m);
}

/* Appends the sections' table, and writes the segments' at @segments_at and the file's header. */
static void put_headers(struct maker *m, size_t segments_at)
{
	size_t section_size = m->is_64 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	size_t nr_segments = buf_count(&m->segments, struct part);
	size_t nr_sections = buf_count(&m->sections, struct part);
	size_t sections_at, at = SELFMAG;

	pad(m, 8);
	sections_at = grow(m, (nr_sections + 1) * section_size);
	memcpy(m->file->bytes.data, ELFMAG, SELFMAG);
	put(m, &at, 1, m->is_64 ? ELFCLASS64 : ELFCLASS32);
	put(m, &at, 1, m->big_endian ? ELFDATA2MSB : ELFDATA2LSB);
	put(m, &at, 1, EV_CURRENT);
	at = EI_NIDENT;
	put(m, &at, 2, ET_DYN);
	put(m, &at, 2, m->is_64 ? EM_X86_64 : EM_386);
	put(m, &at, 4, EV_CURRENT);
	at += word(m);
	put(m, &at, word(m), segments_at);
	put(m, &at, word(m), sections_at);
	at += 4;
	put(m, &at, 2, file_header_size(m));
	put(m, &at, 2, segment_header_size(m));
	put(m, &at, 2, nr_segments);
	put(m, &at, 2, section_size);
	put(m, &at, 2, nr_sections + 1);

	for (size_t i = 0; i < nr_segments; i++)
		put_segment(m, &segments_at, &buf_items(&m->segments, struct part)[i]);
	sections_at += section_size;
	for (size_t i = 0; i < nr_sections; i++)
		put_section(m, &sections_at, &buf_items(&m->sections, struct part)[i]);
}

static size_t segment_table_size(const struct maker *m)
{
	return buf_count(&m->segments, struct part) * segment_header_size(m);
}

static uint64_t hostile_value(struct maker *m)
{
	/* The negative ones bring a sum that wraps back to where it started. */
	const uint64_t values[] = {
		0, 1, -1, -4, -12, -16, 0xffff, 1ULL << 31, 1ULL << 63, m->file->bytes.len - 1,
	};

	return one_in(m, 4) ? next(m) >> below(m, 64) : values[below(m, ARRAY_SIZE(values))];
}

static void damage(struct maker *m)
{
	const struct field *fields = buf_items(&m->fields, struct field);
	size_t count = buf_count(&m->fields, struct field);

	for (size_t i = 1 + below(m, 4); i; i--) {
		struct field field = fields[below(m, count)];

		store(m, field, hostile_value(m));
	}
	if (one_in(m, 3)) {
		size_t near = fields[below(m, count)].offset + below(m, 32);

		m->file->bytes.len = min_u64(m->file->bytes.len, near ?: 1);
	}
}

static void maker_release(struct maker *m)
{
	buf_release(&m->segments);
	buf_release(&m->sections);
	buf_release(&m->fields);
}

void elfgen_make(struct elfgen *file, uint64_t seed, unsigned int flags)
{
	auto_with(maker_release) struct maker m = { .file = file, .state = seed };
	size_t segments_at, room;

	*file = (struct elfgen){};
	m.is_64 = !one_in(&m, 3);
	m.big_endian = flags & ELFGEN_BIG_ENDIAN;
	grow(&m, file_header_size(&m));
	room = one_in(&m, 3) ? 0 : 1024;
	segments_at = grow(&m, room);
	add_note_parts(&m);
	/* A table that does not fit after the file's header moves, as patchelf would move it. */
	if (segment_table_size(&m) > room) {
		wander(&m);
		segments_at = grow(&m, segment_table_size(&m));
	}
	put_headers(&m, segments_at);
	if (flags & ELFGEN_MALFORMED)
		damage(&m);
}

void elfgen_plain(struct elfgen *file, const struct build_id *id, size_t size, char fill)
{
	auto_with(maker_release) struct maker m = { .file = file, .is_64 = true };
	struct part note = { .align = 4 }, code = { .size = size, .align = 1 };

	*file = (struct elfgen){};
	grow(&m, sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Phdr));
	if (id) {
		file->id = file->segment_id = *id;
		note.offset = file->bytes.len;
		add_note(&m, note.align, ELF_NOTE_GNU, NT_GNU_BUILD_ID, id->data, id->size);
		note.size = file->bytes.len - note.offset;
		list(&m.segments, PT_NOTE, note);
	}
	code.offset = grow(&m, size);
	memset(file->bytes.data + code.offset, fill, size);
	list(&m.segments, PT_LOAD, code);
	put_headers(&m, sizeof(Elf64_Ehdr));
}

void elfgen_release(struct elfgen *file)
{
	buf_release(&file->bytes);
}

static void search_data(Elf_Data *data, struct build_id *id)
{
	size_t at = 0, name, desc;
	GElf_Nhdr note;

	while (data && !id->size && (at = gelf_getnote(data, at, &note, &name, &desc))) {
		const char *bytes = data->d_buf;

		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    !memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)))
			build_id_set(id, bytes + desc, note.n_descsz);
	}
}

static void search_range(Elf *elf, uint64_t offset, uint64_t size, uint64_t align,
			 struct build_id *id)
{
	search_data(elf_getdata_rawchunk(elf, offset, size, align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR),
		    id);
}

struct build_id elfgen_ask_libelf(const struct elfgen *file, bool sections_too)
{
	struct build_id id = {};
	Elf_Scn *section = NULL;
	GElf_Phdr phdr;
	GElf_Shdr shdr;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_memory(file->bytes.data, file->bytes.len);
	for (int i = 0; gelf_getphdr(elf, i, &phdr); i++) {
		if (phdr.p_type == PT_NOTE)
			search_range(elf, phdr.p_offset, phdr.p_filesz, phdr.p_align, &id);
	}
	while (sections_too && (section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, &shdr) && shdr.sh_type == SHT_NOTE)
			search_range(elf, shdr.sh_offset, shdr.sh_size, shdr.sh_addralign, &id);
	}
	elf_end(elf);
	return id;
}
