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

static int by_stack(const void *a, const void *b)
{
	return strcmp(((const struct line *)a)->stack, ((const struct line *)b)->stack);
}

int export_folded(const struct profile *profile, const struct export_opts *opts, struct buf *out)
{
	auto_buf struct buf text = {}, list = {};
	auto_pool struct pool stacks = {};
	struct line *lines;

	profile_for_each_sample(sample, profile) {
		struct line line = {};

		text.len = 0;
		add_frame(&text, sample->comm);
		for (size_t i = profile_depth(sample); i--;) {
			buf_add(&text, ";", 1);
			add_frame(&text, sample->stack[i]->function->name);
		}
		line.stack = pool_add_string(&stacks, buf_str(&text));
		if (buf_count(&list, struct line) < pool_count(&stacks))
			buf_add(&list, &line, sizeof(line));
		if (text.err || stacks.err || list.err)
			return text.err ?: stacks.err ?: list.err;
		buf_items(&list, struct line)[pool_index(line.stack)].weight +=
			opts->by_period ? sample->period : sample->count;
	}
	lines = buf_items(&list, struct line);
	if (!lines)
		return 0;
	qsort(lines, pool_count(&stacks), sizeof(*lines), by_stack);
	for (size_t i = 0; i < pool_count(&stacks); i++)
		buf_printf(out, "%s %" PRIu64 "\n", lines[i].stack, lines[i].weight);
	return out->err;
}
