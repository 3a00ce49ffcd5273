/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Looking into the kernel's xarrays, without locks. */
#pragma once

#include "common.h"

#define XA_SHIFT 6
#define XA_SLOTS (1 << XA_SHIFT)
#define XA_MAX_DEPTH 6 /* 2^36 pages */

/* An xarray entry is a pointer, a value (bit 0), or internal (bit 1): a node or a small number. */
static __always_inline bool xa_is_node(u64 entry)
{
	return (entry & 3) == 2 && entry > 4096;
}

static __always_inline bool xa_is_sibling(u64 entry)
{
	return (entry & 3) == 2 && entry >> 2 < XA_SLOTS - 1;
}

/* The child of the node @entry that covers @index. A large folio's later slots name its first. */
static __always_inline u64 xa_child(u64 entry, u64 index)
{
	u64 node = entry - 2;
	u64 slots = node + bpf_core_field_offset(struct xa_node, slots);
	u64 slot = index >> (kread(xa_node, node, shift) & 63) & (XA_SLOTS - 1);

	entry = kread_word(slots + slot * 8);
	if (!xa_is_sibling(entry))
		return entry;
	entry = kread_word(slots + (entry >> 2) * 8);
	/* The folio was split between the two reads. */
	return xa_is_node(entry) ? 0 : entry;
}

/* The pointer at @index in the xarray whose head is @entry, or 0. */
static __always_inline u64 xa_load(u64 entry, u64 index)
{
	u32 bits = xa_is_node(entry) ? kread(xa_node, entry - 2, shift) + XA_SHIFT : 0;

	if (bits >= 64 || index >> bits)
		return 0;
	for (int depth = 0; depth < XA_MAX_DEPTH && xa_is_node(entry); depth++)
		entry = xa_child(entry, index);
	/* Values stand for evicted, swapped and DAX pages. */
	return entry & 3 ? 0 : entry;
}
