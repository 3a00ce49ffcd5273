// SPDX-License-Identifier: BSD-3-Clause
/* Everything that reads a sampled file: ids, comparison and unpacking. */
#include <sys/mman.h>

#include "base/io.h"
#include "elf/compare.h"
#include "elf/id.h"
#include "elf/unpack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int file_of(const uint8_t *data, size_t size)
{
	int fd = memfd_create("input", MFD_CLOEXEC);

	if (fd < 0 || write_all(fd, data, size))
		abort();
	return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_close int whole = file_of(data, size);
	auto_close int second_half = file_of(data + size / 2, size - size / 2);
	auto_close int plain = elf_unpack(whole, 1 << 20);
	struct build_id from_memory, from_fd;
	int err = elf_id_from_memory(data, size, &from_memory);

	if (elf_id_from_fd(whole, &from_fd) != err || !build_id_equal(&from_memory, &from_fd) ||
	    !err != !!from_fd.size)
		abort();
	if (!err && elf_compare(whole, whole) != ELF_IDENTICAL)
		abort();
	elf_id_from_notes(data, size, &from_memory);
	elf_compare(whole, second_half);
	elf_is_whole(whole);
	return 0;
}
