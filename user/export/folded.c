// SPDX-License-Identifier: BSD-3-Clause
/* A line for each stack: "comm;outermost;...;innermost count". */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "export/formats.h"

struct line {
	const char *stack;
	uint64_t weight;
};

static void add_frame(struct buf *text, const char *name)
{
	size_t start = text->len;

	text_escape(text, name);
	/* The format has no way to quote its separator. */
	for (size_t i = start; i < text->len; i++) {
		if (text->data[i] == ';')
			text->data[i] = ':';
	}
}

static int add_sample(struct pool *lines, struct pool *stacks, const struct profile_sample *sample,
		      uint64_t weight)
{
	auto_buf struct buf text = {};
	struct line key = {}, *line;

	add_frame(&text, sample->comm);
	for (size_t i = profile_depth(sample); i--;) {
		buf_add(&text, ";", 1);
		add_frame(&text, sample->stack[i]->function->name);
	}
	key.stack = pool_add_string(stacks, buf_str(&text));
	line = pool_add_struct(lines, &key, weight);
	if (line)
		line->weight += weight;
	return text.err ?: stacks->err ?: lines->err;
}

static int by_stack(const void *a, const void *b)
{
	return strcmp(((const struct line *)a)->stack, ((const struct line *)b)->stack);
}

int export_folded(const struct profile *profile, const struct export_opts *opts, struct buf *out)
{
	auto_pool struct pool lines = {}, stacks = {};
	auto_buf struct buf list = {};
	struct line *sorted;
	int err = 0;

	profile_for_each_sample(sample, profile) {
		uint64_t weight = opts->by_period ? sample->period : sample->count;

		err = err ?: add_sample(&lines, &stacks, sample, weight);
	}
	pool_for_each(struct line, line, &lines)
		buf_add(&list, line, sizeof(*line));
	if (err || list.err || !list.len)
		return err ?: list.err;
	sorted = buf_items(&list, struct line);
	qsort(sorted, pool_count(&lines), sizeof(*sorted), by_stack);
	for (size_t i = 0; i < pool_count(&lines); i++)
		buf_printf(out, "%s %" PRIu64 "\n", sorted[i].stack, sorted[i].weight);
	return out->err;
}
