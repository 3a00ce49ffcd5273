/* SPDX-License-Identifier: BSD-3-Clause */
/* The events of a command line, with the filters and cgroups that belong to each. */
#pragma once

#include "base/buf.h"
#include "bidcollect.h"

/* What is wrong with a flag, or NULL. */
typedef const char *complaint;

#define OUT_OF_MEMORY "out of memory"

/* Zeroed means empty. */
struct record_events {
	struct buf list; /* of struct bidcollect_event_opts */
	struct buf pointers; /* to those, as bidcollect_opts wants them */
	struct buf cgroups; /* of char * */
	struct buf strings; /* of char *, to be freed */
	size_t latest; /* the first event of the latest -e */
};

/* These take the value of -e, --filter and -G. */
complaint record_events_add(struct record_events *events, const char *list);
complaint record_events_filter(struct record_events *events, const char *filter);
complaint record_events_add_cgroups(struct record_events *events, const char *list);

/* Points @opts at the events. */
complaint record_events_finish(struct record_events *events, struct bidcollect_opts *opts);
void record_events_release(struct record_events *events);
