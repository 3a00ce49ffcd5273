/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An intrusive hash table over 64-bit keys. Zeroed means empty. Keys may repeat, so an entry with
 * a longer key uses hash_bytes() of it, and a look-up compares the candidates.
 */
#pragma once

#include "base/util.h"

struct hash_node {
	struct hash_node *next;
	uint64_t key;
};

struct hash {
	struct hash_node **buckets;
	size_t nr_buckets;
	size_t count;
};

/* Frees the buckets. The nodes are the caller's. */
void hash_release(struct hash *hash);
int hash_add(struct hash *hash, struct hash_node *node, uint64_t key);
void hash_remove(struct hash *hash, struct hash_node *node);
struct hash_node *hash_find(const struct hash *hash, uint64_t key);
/* The next node with the key of @node. */
struct hash_node *hash_find_next(const struct hash_node *node);
/* The node after @node in no particular order, or the first one if @node is NULL. */
struct hash_node *hash_next(const struct hash *hash, const struct hash_node *node);

uint64_t hash_bytes(const void *data, size_t len, uint64_t seed);

/* The body may remove and free @pos, and must not add nodes. */
#define hash_for_each(hash, pos)                                     \
	for (struct hash_node * next_, *pos = hash_next(hash, NULL); \
	     (pos) && (next_ = hash_next(hash, pos), true); (pos) = next_)
