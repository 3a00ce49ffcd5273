/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A perf.data file that is valid at every instant while it grows.
 *
 * The table of features has to follow the data directly, but their payloads may lie anywhere, so
 * those are written once, ahead of the data. Each commit ends the data with a FINISHED_ROUND, the
 * marker, and a table. New records go beyond that table, where no reader looks:
 *
 *	header | attrs | payloads | data | marker | table | new records
 *
 * The next commit takes them in with five writes, each of which leaves a valid file:
 *
 *	1. append a new marker and a new table;
 *	2. enlarge the old marker, so that readers step over the old table;
 *	3. point the header at the new table;
 *	4. overwrite the old table with FINISHED_ROUND records;
 *	5. shrink the old marker again, for readers that insist on its size.
 */
#pragma once

#include "perfdata/feature.h"

struct perfdata_live_file {
	int fd;
	struct perfdata_header header; /* as on disk */
	struct perfdata_section payloads[PERFDATA_FEATURE_BITS];
	uint64_t end; /* where the next record goes */
};

/* The attribute of an event, with the one id that its records carry. */
struct perfdata_live_event {
	char attr[PERFDATA_ATTR_SIZE];
	uint64_t id;
};

/* Writes a valid file without records. @fd stays the caller's. */
int perfdata_live_create(struct perfdata_live_file *file, int fd,
			 const struct perfdata_live_event *events, size_t nr_events,
			 const struct perfdata_features *features);
/*
 * Appends whole records. If that fails, *@kept tells how many bytes of them fitted, and the next
 * commit needs no more space on the disk.
 */
int perfdata_live_append(struct perfdata_live_file *file, const void *records, size_t len,
			 size_t *kept);
/* Overwrites a feature's payload with another of the same size. */
int perfdata_live_update(struct perfdata_live_file *file, unsigned int feature,
			 const void *payload);
int perfdata_live_commit(struct perfdata_live_file *file);
/* The last commit, which adds @id_table unless that is empty. It may be tried again. */
int perfdata_live_finish(struct perfdata_live_file *file, const struct buf *id_table);
