// SPDX-License-Identifier: BSD-3-Clause
#include "store/binary.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/open.h"
#include "elf/compare.h"
#include "elf/contents.h"
#include "elf/unpack.h"

int store_add_binary(struct store *store, const struct build_id *id, const char *path, int fd)
{
	auto_free char *plain_path = strndup(path, elf_unpacked_name_len(path));
	auto_close int plain = elf_unpack(fd, ELF_UNPACK_LIMIT);
	bool is_vdso = !strncmp(path, "[vdso", strlen("[vdso"));
	const char *name = is_vdso ? LAYOUT_VDSO : LAYOUT_ELF;

	if (plain < 0 || !plain_path)
		return plain < 0 ? plain : -ENOMEM;
	if (elf_is_debug_file(plain))
		name = LAYOUT_DEBUG;
	else if (!elf_is_whole(plain))
		return -ESTALE;
	return store_add_file(store, id, is_vdso ? LAYOUT_VDSO_PATH : plain_path, name, plain);
}

static bool has_kallsyms(struct store *store, const struct build_id *id)
{
	auto_close int entry = layout_find_entry(store->root, id);
	auto_close int fd = entry < 0 ? entry :
					open_regular(entry, LAYOUT_KALLSYMS, RESOLVE_NO_SYMLINKS);

	return fd >= 0;
}

bool store_has_binary(struct store *store, const struct build_id *id)
{
	return store_has(store, id, LAYOUT_ELF) || store_has(store, id, LAYOUT_VDSO) ||
	       has_kallsyms(store, id);
}

bool store_has_symbols(struct store *store, const struct build_id *id)
{
	auto_close int fd = store_find(store, id, LAYOUT_ELF);

	return (fd >= 0 && elf_has_symbols(fd)) || store_has(store, id, LAYOUT_DEBUG) ||
	       store_has(store, id, LAYOUT_VDSO) || has_kallsyms(store, id);
}

bool store_has_any(struct store *store, const struct build_id *id)
{
	return store_has_binary(store, id) || store_has(store, id, LAYOUT_DEBUG);
}

void store_touch(struct store *store, const struct build_id *id)
{
	static const char *const names[] = { LAYOUT_ELF, LAYOUT_DEBUG, LAYOUT_VDSO,
					     LAYOUT_KALLSYMS };
	const struct timespec times[] = { { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } };
	auto_close int entry = layout_find_entry(store->root, id);

	for (size_t i = 0; entry >= 0 && i < ARRAY_SIZE(names); i++) {
		if (!utimensat(entry, names[i], times, AT_SYMLINK_NOFOLLOW))
			return;
	}
}
