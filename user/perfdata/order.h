/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Puts records in time order. perf writes its CPUs' buffers one after another, a round at a time.
 * Nothing in a round is older than the newest record of the round before the last, so two rounds
 * are all that has to be held.
 */
#pragma once

#include "base/buf.h"
#include "perfdata/format.h"

/* Zeroed means empty. */
struct perfdata_order {
	struct buf rounds[2]; /* copies of the records */
	unsigned int current;
	struct buf queue, scratch;
	uint64_t newest; /* of all that was added */
	uint64_t safe; /* what @newest was a round ago */
};

typedef int perfdata_order_fn(void *ctx, const struct perfdata_record *record, void *tag);

void perfdata_order_release(struct perfdata_order *order);
/* Copies @record. Returns 0 or -ENOMEM. */
int perfdata_order_add(struct perfdata_order *order, const struct perfdata_record *record,
		       uint64_t time, void *tag);
/* Hands @fn the records that nothing can precede any more. Twice in a row, that is all of them. */
int perfdata_order_end_round(struct perfdata_order *order, perfdata_order_fn *fn, void *ctx);

static inline size_t perfdata_order_round_size(const struct perfdata_order *order)
{
	return order->rounds[order->current].len + order->queue.len;
}
