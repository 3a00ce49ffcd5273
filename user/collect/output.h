/* SPDX-License-Identifier: BSD-3-Clause */
/* Where perf.data records are gathered on their way to the writer. */
#pragma once

#include "collect/events.h"
#include "perfdata/encode.h"
#include "perfdata/writer.h"

struct output {
	struct perfdata_writer *writer; /* NULL if records are only counted */
	struct buf batch;
	/* For the records being added, in the recording's clock. It never goes back. */
	uint64_t time;
	uint32_t cpu;
	bool round_open; /* there are records after the last FINISHED_ROUND */
	bool unsaved; /* there are records after the last checkpoint */
	int err; /* the first failure, after which nothing is written */
};

/* Fills a zeroed @output. An existing file is not touched yet. */
int output_open(struct output *output, const struct bidcollect_opts *opts,
		const struct events *events, const struct logger *log);
void output_release(struct output *output);
int output_start(struct output *output);

/* The id in the file of the event with this index. */
static inline uint64_t output_event_id(size_t index)
{
	return index + 1;
}

static inline struct perfdata_origin output_origin(const struct output *output, uint32_t pid,
						   uint32_t tid, uint16_t misc)
{
	return (struct perfdata_origin){ output_event_id(0), output->time, pid, tid,
					 output->cpu,	     misc };
}

/* @table_name is what the header's id table calls it, or NULL for anonymous memory. */
void output_mapping(struct output *output, const struct perfdata_origin *origin,
		    const struct perfdata_mapping *mapping, const char *table_name);

/* These return @output->err. Call this one after each record, to keep the batch small. */
int output_make_room(struct output *output);
/* Writes the batch, and promises readers that no older record follows. */
int output_end_round(struct output *output);
int output_checkpoint(struct output *output);
int output_finish(struct output *output);
