// SPDX-License-Identifier: BSD-3-Clause
/*
 * usage: remap HOW MS FILE_A NAME_A FILE_B NAME_B
 * Maps two libraries by hand, and works in A and then in B, changing the mappings in between.
 */
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "library.h"

struct image {
	const char *name;
	int fd;
	size_t size;
	size_t entry;
};

static long ms;

static struct image open_image(char **argv)
{
	struct image image = { .fd = open(argv[0], O_RDONLY), .name = argv[1] };
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	struct stat st;

	must(fstat(image.fd, &st) == 0);
	must(read(image.fd, &header, sizeof(header)) == sizeof(header));
	image.size = st.st_size;
	for (int i = 0; i < header.e_phnum; i++) {
		must(read(image.fd, &segment, sizeof(segment)) == sizeof(segment));
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			image.entry = header.e_entry - segment.p_vaddr + segment.p_offset;
	}
	return image;
}

static char *map(const struct image *image, void *at, int prot)
{
	char *base = mmap(at, image->size, prot, MAP_PRIVATE | (at ? MAP_FIXED : 0), image->fd, 0);

	must(base != MAP_FAILED);
	return base;
}

static void run(const struct image *image, char *base)
{
	work(image->name, (burn_fn *)(base + image->entry), ms);
}

static void move(char *from, char *to, size_t size)
{
	must(mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
}

/* Cuts @base in three, and puts the page of @b that holds its code in the middle. */
static void splice_page(char *base, const struct image *b)
{
	size_t page = getpagesize(), offset = b->entry / page * page;

	must(mmap(base + offset, page, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, b->fd,
		  offset) != MAP_FAILED);
}

/* Alternate protections keep neighbours from merging. */
static void crowd(int count)
{
	for (int i = 0; i < count; i++)
		must(mmap(NULL, 1, i % 2 ? PROT_READ : PROT_READ | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

int main(int argc, char **argv)
{
	const int code = PROT_READ | PROT_EXEC;
	const char *how = argv[1];
	struct image a, b;
	char *base;

	must(argc == 7);
	ms = number(argv[2]);
	a = open_image(argv + 3);
	b = open_image(argv + 5);
	must(a.size == b.size);
	base = map(&a, NULL, code);
	run(&a, base);

	if (!strcmp(how, "over")) {
		map(&b, base, code);
	} else if (!strcmp(how, "split")) {
		must(mprotect(base + a.size / getpagesize() * getpagesize(), 1, PROT_READ) == 0);
		run(&a, base);
		splice_page(base, &b);
	} else if (!strcmp(how, "move")) {
		char *elsewhere = map(&b, NULL, PROT_NONE);

		move(base, elsewhere, a.size);
		run(&a, elsewhere);
		move(map(&b, NULL, code), elsewhere, b.size);
		base = elsewhere;
	} else if (!strcmp(how, "protect")) {
		map(&b, base, PROT_READ);
		must(mprotect(base, b.size, code) == 0);
	} else if (!strcmp(how, "overwrite")) {
		must(sendfile(open(argv[3], O_WRONLY), b.fd, &(off_t){ 0 }, b.size) > 0);
		__builtin___clear_cache(base, base + b.size);
	} else if (!strcmp(how, "crowd")) {
		crowd(30000);
		base = map(&b, NULL, code);
		crowd(30000);
	} else {
		errx(2, "cannot %s", how);
	}
	run(&b, base);
	return 0;
}
