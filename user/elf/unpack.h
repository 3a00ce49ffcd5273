/* SPDX-License-Identifier: BSD-3-Clause */
/* Compressed kernel modules: gzip, xz and zstd. */
#pragma once

#include "base/util.h"

/* Larger than any module, debug information included. */
#define ELF_UNPACK_LIMIT (1ULL << 30)

/*
 * Returns a new descriptor for the plain content of @fd: a memfd if its first bytes say that it
 * is compressed, else a duplicate. Fails with -EFBIG if it unpacks to more than @limit bytes, and
 * with -EBADMSG if it is damaged or cut short.
 */
int elf_unpack(int fd, uint64_t limit);
/* The length of @path without a final ".gz", ".xz" or ".zst". */
size_t elf_unpacked_name_len(const char *path);
