// SPDX-License-Identifier: BSD-3-Clause
#include "export/calltree.h"

#include <errno.h>
#include <string.h>

/* One binary stands for those that a reader cannot tell apart, such as the JITs of two hosts. */
struct likeness {
	const char *path; /* if it has no id */
	struct build_id id;

	const struct profile_binary *binary;
};

void calltree_release(struct calltree *tree)
{
	pool_release(&tree->nodes);
	pool_release(&tree->binaries);
	buf_release(&tree->order);
}

static const struct profile_binary *first_alike(struct calltree *tree,
						const struct profile_binary *binary)
{
	struct likeness key = { binary->id.size ? NULL : binary->path, binary->id, binary };
	const struct likeness *known;

	if (binary->kind != CODE_KERNEL && binary->kind != CODE_JIT)
		return binary;
	known = pool_add(&tree->binaries, &key, offsetof(struct likeness, id) + sizeof(key.id),
			 sizeof(key));
	return known ? known->binary : binary;
}

static int add_sample(struct calltree *tree, const struct profile_sample *sample, uint64_t width)
{
	struct calltree_node key = { .name = "all" };
	size_t nr_left = profile_depth(sample);

	for (;;) {
		struct calltree_node *node = pool_add_struct(&tree->nodes, &key, count);

		if (!node)
			return tree->nodes.err;
		node->count += sample->count;
		node->width += width;
		if (!nr_left) {
			node->own_count += sample->count;
			return tree->binaries.err;
		}
		key = (struct calltree_node){ node, sample->comm, .depth = node->depth + 1 };
		if (node->parent) {
			key.name = sample->stack[--nr_left]->function->name;
			key.binary = first_alike(tree, sample->stack[nr_left]->binary);
		}
	}
}

static int by_row_and_name(const void *a, const void *b)
{
	const struct calltree_node *x = *(void *const *)a, *y = *(void *const *)b;

	if (x->depth != y->depth)
		return x->depth < y->depth ? -1 : 1;
	return strcmp(x->name, y->name) ?: (pool_index(x) > pool_index(y) ? 1 : -1);
}

int calltree_build(struct calltree *tree, const struct profile *profile)
{
	int err = 0;

	profile_for_each_sample(sample, profile) {
		uint64_t width = profile->event->period ? sample->period : sample->count;

		err = err ?: add_sample(tree, sample, width);
	}
	buf_add(&tree->order, tree->nodes.items.data, tree->nodes.items.len);
	if (err || !tree->order.len)
		return err ?: -ENOMEM;
	qsort(tree->order.data, pool_count(&tree->nodes), sizeof(void *), by_row_and_name);
	calltree_for_each(node, tree) {
		if (!node->parent)
			continue;
		node->start = node->next_start = node->parent->next_start;
		node->parent->next_start += node->width;
	}
	return 0;
}
