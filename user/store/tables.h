/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Unwind tables from earlier runs. A table is named by a keyed hash of the very bytes that it was
 * made from, so no file can stand in for another, whatever id it claims. May be used by several
 * threads at once.
 */
#pragma once

#include "elf/unwind_source.h"
#include "store/store.h"

struct table_store;

struct table_name {
	struct siphash_key digest;
};

/* @store must outlive the handle, and its budget covers the tables. */
int table_store_open(struct table_store **out, struct store *store);
void table_store_close(struct table_store *tables);
DEFINE_AUTO(struct table_store, table_store_close)

/* The name for what unwind_build_from_cfi() makes of @source. */
struct table_name table_store_name(const struct table_store *tables,
				   const struct unwind_source *source);
/* Replaces the content of @table by a valid table. Fails with -ENOENT, or -EBADMSG if damaged. */
int table_store_load(const struct table_store *tables, const struct table_name *name,
		     struct buf *table);
/* Replaces what has that name. Fails as draft_open() does. */
int table_store_save(const struct table_store *tables, const struct table_name *name,
		     const struct buf *table);
