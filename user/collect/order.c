// SPDX-License-Identifier: BSD-3-Clause
#include "collect/order.h"

#include <errno.h>

/* An empty queue that a burst has made larger than this gives its memory back. */
#define KEEP_CAPACITY (4 << 20)

int order_init(struct order *order, size_t nr_queues)
{
	order->queues = calloc(nr_queues, sizeof(*order->queues));
	order->heap = calloc(nr_queues, sizeof(struct order_queue *));
	if (!order->queues || !order->heap)
		return -ENOMEM;
	order->nr_queues = nr_queues;
	return 0;
}

void order_release(struct order *order)
{
	for (size_t i = 0; i < order->nr_queues; i++)
		buf_release(&order->queues[i].records);
	free(order->queues);
	free(order->heap);
	*order = (struct order){};
}

int order_push(struct order *order, size_t queue, const struct bidcollect_record *record)
{
	struct buf *records = &order->queues[queue].records;

	buf_add(records, record, record->size);
	if (!records->err)
		order->bytes += record->size;
	return records->err;
}

static struct bidcollect_record *first_of(const struct order_queue *queue)
{
	return (struct bidcollect_record *)(queue->records.data + queue->head);
}

static bool is_due(const struct order_queue *queue, uint64_t time)
{
	return queue->head < queue->records.len && first_of(queue)->time <= time;
}

static void sift_down(struct order_queue **heap, size_t count, size_t at)
{
	struct order_queue *sinking = heap[at];

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		if (child + 1 < count &&
		    first_of(heap[child + 1])->time < first_of(heap[child])->time)
			child++;
		if (first_of(sinking)->time <= first_of(heap[child])->time)
			break;
		heap[at] = heap[child];
	}
	heap[at] = sinking;
}

static void compact(struct order_queue *queue)
{
	if (queue->head == queue->records.len && queue->records.cap > KEEP_CAPACITY)
		buf_release(&queue->records);
	else if (queue->head)
		buf_splice(&queue->records, 0, queue->head, NULL, 0);
	queue->head = 0;
}

int order_flush(struct order *order, uint64_t time, order_record_fn *fn, void *ctx)
{
	struct order_queue **heap = order->heap;
	size_t count = 0;
	int result = 0;

	for (size_t i = 0; i < order->nr_queues; i++) {
		if (is_due(&order->queues[i], time))
			heap[count++] = &order->queues[i];
	}
	for (size_t i = count / 2; i--;)
		sift_down(heap, count, i);
	while (count && !result) {
		struct bidcollect_record *record = first_of(heap[0]);

		record->time = max_u64(record->time, order->time);
		result = fn(ctx, record);
		if (result == ORDER_WAIT)
			break;
		order->time = record->time;
		order->bytes -= record->size;
		heap[0]->head += record->size;
		if (!is_due(heap[0], time))
			heap[0] = heap[--count];
		sift_down(heap, count, 0);
	}
	for (size_t i = 0; i < order->nr_queues; i++)
		compact(&order->queues[i]);
	return result;
}
