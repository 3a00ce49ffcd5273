/* SPDX-License-Identifier: BSD-3-Clause */
/* Sorted arrays of disjoint address ranges: structs that begin with uint64_t start, end. */
#pragma once

#include "base/buf.h"

/* The index of the first range that ends after @address, or else their number. */
static inline size_t ranges_search(const struct buf *ranges, size_t item_size, uint64_t address)
{
	size_t low = 0, high = ranges->len / item_size;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const uint64_t *range = (const uint64_t *)(ranges->data + middle * item_size);

		if (range[1] > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}
