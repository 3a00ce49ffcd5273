/* SPDX-License-Identifier: BSD-3-Clause */
/* Merges queues of records by time. Records of one queue stay in the order of their arrival. */
#pragma once

#include "base/buf.h"
#include "bidcollect/records.h"

struct order_queue {
	struct buf records;
	size_t head;
};

struct order {
	struct order_queue *queues;
	size_t nr_queues;
	struct order_queue **heap;
	size_t bytes; /* in all queues */
	uint64_t time; /* of the last record that left */
};

/* Fills a zeroed @order. */
int order_init(struct order *order, size_t nr_queues);
void order_release(struct order *order);
/* Copies @record. */
int order_push(struct order *order, size_t queue, const struct bidcollect_record *record);

#define ORDER_WAIT 1

/* Returns 0, a negative errno, or ORDER_WAIT to keep this record and all after it for later. */
typedef int order_record_fn(void *ctx, struct bidcollect_record *record);

/*
 * Hands over the records up to @time. One that came too late gets the time of its predecessor.
 * Returns what @fn last did.
 */
int order_flush(struct order *order, uint64_t time, order_record_fn *fn, void *ctx);
