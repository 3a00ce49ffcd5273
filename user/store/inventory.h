/* SPDX-License-Identifier: BSD-3-Clause */
/* What the cache holds, and taking things out of it. All return 0 or a negative errno. */
#pragma once

#include "base/buf.h"
#include "store/store.h"

struct store_entry {
	struct build_id id;
	/* Under the root: "PATH/ID". Empty if the link leads to no entry. */
	struct buf dir;
	struct buf files; /* their names, each with its terminator */
	uint64_t size;
	uint64_t last_used_ns; /* when one of its files was last read or written */
};

void store_entry_release(struct store_entry *entry);
/* Fills a zeroed @entry. Fails with -ENOENT if @id has no link, but not if the link is stale. */
int store_entry_read(struct store *store, const struct build_id *id, struct store_entry *entry);
/* Appends the path under which the entry was made, as perf shows it. */
const char *store_entry_path(const struct store_entry *entry, struct buf *out);

#define store_for_each_file(name, entry)             \
	for (const char *name = (entry)->files.data; \
	     name && name < (entry)->files.data + (entry)->files.len; name += strlen(name) + 1)

/* Appends a struct build_id for each link, in ascending order. */
int store_list(struct store *store, struct buf *ids);
/* Appends the ids of the entries that were made under @path. */
int store_list_path(struct store *store, const char *path, struct buf *ids);
/* Removes the entry and its link. Fails with -ENOENT if there is neither. */
int store_remove(struct store *store, const struct build_id *id);

struct store_trim {
	uint64_t max_size;
	/* Optional. Asked before each removal; false spares the entry. */
	bool (*may_remove)(void *ctx, const struct store_entry *entry);
	void *ctx;
};

/*
 * Removes stale links, and the least recently used entries until the rest fits. An unwind table
 * counts as an entry without an id. *@left gets the size of what stays.
 */
int store_trim(struct store *store, const struct store_trim *trim, uint64_t *left);
