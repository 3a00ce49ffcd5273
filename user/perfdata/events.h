/* SPDX-License-Identifier: BSD-3-Clause */
/* The events of a recording that is being read. They say how its records are laid out. */
#pragma once

#include "base/buf.h"
#include "base/hash.h"
#include "perfdata/format.h"

#define PERFDATA_EVENTS_MAX (1 << 15)
#define PERFDATA_EVENT_IDS_MAX (1 << 21)
#define PERFDATA_ATTR_SIZE_MAX 4096

struct perfdata_attr {
	struct perf_event_attr attr; /* as much of it as we know */
	struct buf raw; /* as it was recorded */
	struct buf ids;
	struct perfdata_id_node *nodes;
};

/* Zeroed means none. */
struct perfdata_events {
	struct buf attrs; /* pointers */
	struct hash by_id;
	size_t nr_ids;
	uint64_t any_sample_type; /* the bits of all events together */
	bool mixed; /* their layouts differ */
};

void perfdata_events_release(struct perfdata_events *events);
/* Returns 0, -ENOMEM, or -E2BIG past the limits above. */
int perfdata_events_add(struct perfdata_events *events, const void *attr, size_t attr_size,
			const void *ids, size_t nr_ids);

static inline size_t perfdata_events_count(const struct perfdata_events *events)
{
	return buf_count(&events->attrs, struct perfdata_attr *);
}

static inline const struct perfdata_attr *perfdata_events_at(const struct perfdata_events *events,
							     size_t index)
{
	return buf_items(&events->attrs, struct perfdata_attr *)[index];
}

/* The event that a record of the kernel's belongs to, or NULL if its layout cannot be told. */
const struct perfdata_attr *perfdata_events_find(const struct perfdata_events *events,
						 const struct perfdata_record *record);
