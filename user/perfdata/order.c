// SPDX-License-Identifier: BSD-3-Clause
#include "perfdata/order.h"

#include <errno.h>

struct entry {
	uint64_t time;
	uint64_t offset; /* in the input */
	void *tag;
	uint32_t round, at;
};

void perfdata_order_release(struct perfdata_order *order)
{
	buf_release(&order->rounds[0]);
	buf_release(&order->rounds[1]);
	buf_release(&order->queue);
	buf_release(&order->scratch);
}

int perfdata_order_add(struct perfdata_order *order, const struct perfdata_record *record,
		       uint64_t time, void *tag)
{
	struct buf *round = &order->rounds[order->current];
	size_t at = round->len;
	struct entry *entry;

	buf_add(round, record->data, record->size);
	entry = round->err ? NULL : buf_extend(&order->queue, sizeof(*entry));
	if (!entry)
		return -ENOMEM;
	*entry = (struct entry){ time, record->offset, tag, order->current, at };
	order->newest = max_u64(order->newest, time);
	return 0;
}

static size_t run_end(const struct entry *entries, size_t start, size_t count)
{
	while (start + 1 < count && entries[start].time <= entries[start + 1].time)
		start++;
	return min_u64(start + 1, count);
}

/* Merges each pair of ascending runs. */
static void merge_runs(struct entry *out, const struct entry *in, size_t count)
{
	for (size_t start = 0, end; start < count; start = end) {
		size_t middle = run_end(in, start, count), left = start, right = middle;

		end = run_end(in, middle, count);
		while (left < middle || right < end) {
			bool take_left = right == end ||
					 (left < middle && in[left].time <= in[right].time);

			*out++ = in[take_left ? left++ : right++];
		}
	}
}

/* Unlike qsort() this is stable, and it is quick on what comes as one sorted run for each CPU. */
static int sort(struct perfdata_order *order)
{
	size_t count = buf_count(&order->queue, struct entry);

	while (run_end(buf_items(&order->queue, struct entry), 0, count) < count) {
		struct buf merged;

		order->scratch.len = 0;
		if (!buf_extend(&order->scratch, order->queue.len))
			return -ENOMEM;
		merged = order->scratch;
		merge_runs(buf_items(&merged, struct entry), buf_items(&order->queue, struct entry),
			   count);
		order->scratch = order->queue;
		order->queue = merged;
	}
	return 0;
}

int perfdata_order_end_round(struct perfdata_order *order, perfdata_order_fn *fn, void *ctx)
{
	size_t count = buf_count(&order->queue, struct entry), done;
	int err = sort(order);

	for (done = 0; done < count && !err; done++) {
		const struct entry *entry = &buf_items(&order->queue, struct entry)[done];
		struct perfdata_record record;

		if (entry->time > order->safe)
			break;
		perfdata_record_init(&record, order->rounds[entry->round].data + entry->at,
				     entry->offset);
		err = fn(ctx, &record, entry->tag);
	}
	if (done)
		buf_splice(&order->queue, 0, done * sizeof(struct entry), NULL, 0);
	order->safe = order->newest;
	order->current = !order->current;
	order->rounds[order->current].len = 0;
	return err;
}
