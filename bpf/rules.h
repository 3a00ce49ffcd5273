/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Finding the unwind rule for a place in a file. */
#pragma once

#include "common.h"

#include "bidcollect/unwind.h"

/* Rules never change, so each lane keeps the last ones that it used. */
struct cached_rule {
	u64 place;
	struct bidcollect_unwind_rule rule;
};

struct rule_cache_map {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1); /* BIDCOLLECT_CACHED_RULES for each lane, if settings.unwind */
	__type(key, u32);
	__type(value, struct cached_rule);
};

extern struct rule_cache_map rule_cache SEC(".maps");

enum rule_search {
	RULE_FOUND,
	RULE_TABLE_MISSING,
	RULE_TABLE_REFUSED
};

/* Fills in @entry->rule. Returns an enum rule_search. */
int search_table(struct cached_rule *entry, u64 content, u64 offset);

/* The rule at @offset in the file with the key @content, or NULL and the reason in @result. */
static __always_inline struct bidcollect_unwind_rule *find_rule(u32 lane, u64 content, u64 offset,
								int *result)
{
	/* Code without a file has one rule all over. */
	u64 place = mix(content, content ? offset : 1);
	u32 index = lane * BIDCOLLECT_CACHED_RULES + place % BIDCOLLECT_CACHED_RULES;
	struct cached_rule *entry = bpf_map_lookup_elem(&rule_cache, &index);

	*result = RULE_TABLE_REFUSED;
	if (!entry)
		return NULL;
	if (entry->place == place)
		return &entry->rule;
	*result = search_table(entry, content, offset);
	entry->place = *result == RULE_FOUND ? place : 0;
	return *result == RULE_FOUND ? &entry->rule : NULL;
}
