// SPDX-License-Identifier: BSD-3-Clause
#include "perfdata/events.h"

#include <errno.h>

struct perfdata_id_node {
	struct hash_node node;
	const struct perfdata_attr *event;
};

static void attr_free(struct perfdata_attr *event)
{
	buf_release(&event->raw);
	buf_release(&event->ids);
	free(event->nodes);
	free(event);
}
DEFINE_AUTO(struct perfdata_attr, attr_free)

void perfdata_events_release(struct perfdata_events *events)
{
	for (size_t i = 0; i < perfdata_events_count(events); i++)
		attr_free(buf_items(&events->attrs, struct perfdata_attr *)[i]);
	buf_release(&events->attrs);
	hash_release(&events->by_id);
}

static int index_ids(struct perfdata_events *events, struct perfdata_attr *event)
{
	for (size_t i = 0; i < buf_count(&event->ids, uint64_t); i++) {
		uint64_t id = buf_items(&event->ids, uint64_t)[i];

		event->nodes[i].event = event;
		if (!hash_find(&events->by_id, id) &&
		    hash_add(&events->by_id, &event->nodes[i].node, id))
			return -ENOMEM;
	}
	return 0;
}

static bool same_layout(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
	return a->sample_type == b->sample_type && a->sample_id_all == b->sample_id_all &&
	       (!(a->sample_type & PERF_SAMPLE_READ) || a->read_format == b->read_format);
}

int perfdata_events_add(struct perfdata_events *events, const void *attr, size_t attr_size,
			const void *ids, size_t nr_ids)
{
	auto_ptr(attr_free) struct perfdata_attr *event = calloc(1, sizeof(*event));

	if (perfdata_events_count(events) == PERFDATA_EVENTS_MAX ||
	    nr_ids > PERFDATA_EVENT_IDS_MAX - events->nr_ids)
		return -E2BIG;
	if (!event)
		return -ENOMEM;
	memcpy(&event->attr, attr, min_u64(attr_size, sizeof(event->attr)));
	buf_add(&event->raw, attr, attr_size);
	buf_add(&event->ids, ids, nr_ids * sizeof(uint64_t));
	event->nodes = calloc(nr_ids + 1, sizeof(*event->nodes));
	if (event->raw.err || event->ids.err || !event->nodes)
		return -ENOMEM;
	buf_add(&events->attrs, &event, sizeof(struct perfdata_attr *));
	if (events->attrs.err)
		return -ENOMEM;
	events->nr_ids += nr_ids;
	events->any_sample_type |= event->attr.sample_type;
	events->mixed |= !same_layout(&event->attr, &perfdata_events_at(events, 0)->attr);
	return index_ids(events, take_ptr(event));
}

/* perf puts the id at one place in the records of all events. Returns 0 if there is none. */
static size_t id_offset(const struct perf_event_attr *attr, const struct perfdata_record *record)
{
	uint64_t type = attr->sample_type;
	size_t words = 1;

	if (!(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
		return 0;
	if (record->type == PERF_RECORD_SAMPLE) {
		if (!(type & PERF_SAMPLE_IDENTIFIER))
			words += perfdata_count_bits(type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID |
							     PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR));
		return words < record->size / 8 ? words * 8 : 0;
	}
	if (!(type & PERF_SAMPLE_IDENTIFIER))
		words += perfdata_count_bits(type & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
	return attr->sample_id_all && words < record->size / 8 ? record->size - words * 8 : 0;
}

const struct perfdata_attr *perfdata_events_find(const struct perfdata_events *events,
						 const struct perfdata_record *record)
{
	const struct perfdata_attr *first;
	struct hash_node *node;
	size_t offset;
	uint64_t id;

	if (!perfdata_events_count(events))
		return NULL;
	first = perfdata_events_at(events, 0);
	offset = perfdata_events_count(events) > 1 ? id_offset(&first->attr, record) : 0;
	/* The records that perf makes up have id 0 and the first event's layout. */
	id = offset ? perfdata_u64_at(record->data + offset) : 0;
	if (!id)
		return first;
	node = hash_find(&events->by_id, id);
	if (node)
		return container_of(node, struct perfdata_id_node, node)->event;
	return events->mixed ? NULL : first;
}
