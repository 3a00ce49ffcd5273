// SPDX-License-Identifier: BSD-3-Clause
#include "collect/table_pool.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "bidcollect/settings.h"
#include "elf/unwind_table.h"

static void table_free(struct table *table)
{
	if (!table)
		return;
	if (table->words)
		munmap(table->words, table->size);
	close_fd(&table->map_fd);
	free(table);
}

DEFINE_AUTO(struct table, table_free)

static int table_create(struct table **out, size_t size)
{
	LIBBPF_OPTS(bpf_map_create_opts, opts, .map_flags = BPF_F_INNER_MAP | BPF_F_MMAPABLE);
	auto_ptr(table_free) struct table *table = calloc(1, sizeof(*table));
	void *words;

	if (!table)
		return -ENOMEM;
	table->refs = 1;
	table->size = align_up(size, getpagesize());
	table->map_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "unwind_table", sizeof(uint32_t),
				       sizeof(uint64_t), size / sizeof(uint64_t), &opts);
	if (table->map_fd < 0)
		return table->map_fd;
	words = mmap(NULL, table->size, PROT_READ | PROT_WRITE, MAP_SHARED, table->map_fd, 0);
	if (words == MAP_FAILED)
		return -errno;
	table->words = words;
	*out = take_ptr(table);
	return 0;
}

int table_pool_init(struct table_pool *pool, uint64_t budget)
{
	/* One row, at offset 0, with the zeroed rule that follows it. */
	const struct {
		struct bidcollect_unwind_header header;
		uint64_t row;
		struct bidcollect_unwind_rule rule;
	} no_info = { { .nr_rows = 1, .nr_rules = 1 }, .row = BIDCOLLECT_UNWIND_HEADER_WORDS + 1 };
	struct rlimit files = {};
	int err = table_create(&pool->refusal, sizeof(no_info.header));

	err = err ?: table_create(&pool->no_info, sizeof(no_info));
	if (err)
		return err;
	memcpy(pool->no_info->words, &no_info, sizeof(no_info));
	getrlimit(RLIMIT_NOFILE, &files);
	pool->max_count = min_u64(files.rlim_cur / 4, BIDCOLLECT_MAX_TABLE_KEYS);
	pool->budget = budget;
	return 0;
}

void table_pool_release(struct table_pool *pool)
{
	hash_for_each(&pool->by_hash, node)
		table_free(container_of(node, struct table, node));
	hash_release(&pool->by_hash);
	table_free(pool->no_info);
	table_free(pool->refusal);
}

static int load(struct table_pool *pool, const struct keeper_table *made, struct table **out)
{
	auto_ptr(table_free) struct table *table = NULL;
	int err = table_create(&table, made->size);

	if (err || !table)
		return err;
	if (pread(made->fd, table->words, made->size, 0) != (ssize_t)made->size)
		return -EIO;
	if (hash_add(&pool->by_hash, &table->node, made->hash))
		return -ENOMEM;
	pool->bytes += table->size;
	*out = take_ptr(table);
	return 0;
}

int table_pool_add(struct table_pool *pool, const struct keeper_table *made, struct table **table)
{
	struct hash_node *twin = hash_find(&pool->by_hash, made->hash);
	uint64_t size = align_up(made->size, getpagesize());

	if (twin) {
		*table = container_of(twin, struct table, node);
		(*table)->refs++;
		return 0;
	}
	if (size > pool->budget)
		return -E2BIG;
	if (pool->bytes + size > pool->budget || pool->by_hash.count >= pool->max_count)
		return -ENOSPC;
	return load(pool, made, table);
}

void table_pool_put(struct table_pool *pool, struct table *table)
{
	if (!table || table == pool->no_info || table == pool->refusal || --table->refs)
		return;
	hash_remove(&pool->by_hash, &table->node);
	pool->bytes -= table->size;
	table_free(table);
}
