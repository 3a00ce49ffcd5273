/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Build ids from ELF files of either class and byte order. The first non-empty GNU build-id note
 * wins, looking through the PT_NOTE segments in order and then through the SHT_NOTE sections.
 *
 * All return 0, -ENOEXEC for what is not ELF, -ENODATA for ELF without a readable id, or the
 * errno of a failed read. On failure @id is empty.
 */
#pragma once

#include "base/build_id.h"

/* The most headers and notes, together, that are examined in one file. */
#define ELF_ID_MAX_STEPS (1 << 18)

/* Neither maps the file nor moves its offset. */
int elf_id_from_fd(int fd, struct build_id *id);
int elf_id_from_memory(const void *image, size_t size, struct build_id *id);
/* From bare notes in our byte order, aligned to 4 bytes, as sysfs has them. */
int elf_id_from_notes(const void *notes, size_t size, struct build_id *id);
