/* SPDX-License-Identifier: BSD-3-Clause */
/* Sorted arrays of disjoint address ranges: structs that begin with uint64_t start, end. */
#pragma once

#include "base/buf.h"

/* The index of the first range that ends after @address, or else their number. */
static inline size_t ranges_search(const struct buf *ranges, size_t item_size, uint64_t address)
{
	size_t low = 0;

	/* Without a branch on the comparison, which no predictor could foresee. */
	for (size_t len = ranges->len / item_size; len; len /= 2) {
		const uint64_t *range =
			(const uint64_t *)(ranges->data + (low + len / 2) * item_size);

		low += range[1] <= address ? len - len / 2 : 0;
	}
	return low;
}
