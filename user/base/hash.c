// SPDX-License-Identifier: BSD-3-Clause
#include "base/hash.h"

#include <errno.h>
#include <stdlib.h>

static size_t bucket_of(const struct hash *hash, uint64_t key)
{
	return (key * 0x9e3779b97f4a7c15ULL >> 32) & (hash->nr_buckets - 1);
}

static void link_node(struct hash *hash, struct hash_node *node)
{
	struct hash_node **head = &hash->buckets[bucket_of(hash, node->key)];

	node->next = *head;
	*head = node;
}

static int grow(struct hash *hash)
{
	struct hash bigger = { .nr_buckets = hash->nr_buckets * 2 ?: 16, .count = hash->count };

	bigger.buckets = calloc(bigger.nr_buckets, sizeof(struct hash_node *));
	if (!bigger.buckets)
		return -ENOMEM;
	hash_for_each(hash, node)
		link_node(&bigger, node);
	free(hash->buckets);
	*hash = bigger;
	return 0;
}

void hash_release(struct hash *hash)
{
	free(hash->buckets);
	*hash = (struct hash){};
}

int hash_add(struct hash *hash, struct hash_node *node, uint64_t key)
{
	if (hash->count == hash->nr_buckets && grow(hash))
		return -ENOMEM;
	node->key = key;
	link_node(hash, node);
	hash->count++;
	return 0;
}

void hash_remove(struct hash *hash, struct hash_node *node)
{
	struct hash_node **link = &hash->buckets[bucket_of(hash, node->key)];

	while (*link != node)
		link = &(*link)->next;
	*link = node->next;
	hash->count--;
}

static struct hash_node *first_with_key(struct hash_node *node, uint64_t key)
{
	while (node && node->key != key)
		node = node->next;
	return node;
}

struct hash_node *hash_find(const struct hash *hash, uint64_t key)
{
	return hash->count ? first_with_key(hash->buckets[bucket_of(hash, key)], key) : NULL;
}

struct hash_node *hash_find_next(const struct hash_node *node)
{
	return first_with_key(node->next, node->key);
}

struct hash_node *hash_next(const struct hash *hash, const struct hash_node *node)
{
	if (node && node->next)
		return node->next;
	for (size_t i = node ? bucket_of(hash, node->key) + 1 : 0; i < hash->nr_buckets; i++) {
		if (hash->buckets[i])
			return hash->buckets[i];
	}
	return NULL;
}

/* FNV-1a. */
uint64_t hash_bytes(const void *data, size_t len, uint64_t seed)
{
	const unsigned char *bytes = data;
	uint64_t sum = seed ^ 0xcbf29ce484222325ULL;

	for (size_t i = 0; i < len; i++)
		sum = (sum ^ bytes[i]) * 0x100000001b3ULL;
	return sum;
}
