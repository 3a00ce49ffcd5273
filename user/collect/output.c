// SPDX-License-Identifier: BSD-3-Clause
#include "collect/output.h"

#include <errno.h>

/* Small enough to stay in the CPU's cache between encoding and writing. */
#define BATCH_SIZE (128 << 10)

int output_open(struct output *output, const struct bidcollect_opts *opts,
		const struct events *events, const struct logger *log)
{
	auto_free struct perfdata_event *described = calloc(events_count(events),
							    sizeof(*described));
	struct perfdata_writer_opts writer = {
		.path = opts->output_path,
		.fd = opts->output_fd,
		.no_id_table = opts->flags & BIDCOLLECT_NO_ID_TABLE,
		.zstd_level = opts->zstd_level,
		.events = described,
		.nr_events = events_count(events),
		.tracefs = events->tracefs,
		.argv = opts->argv,
		.log = log,
	};

	if (!opts->output_path && !(opts->flags & BIDCOLLECT_TO_FD))
		return 0;
	if (!described)
		return log_errno(log, -ENOMEM, "cannot open the output");
	for (size_t i = 0; i < events_count(events); i++) {
		const struct event *event = events_at(events, i);

		described[i] = (struct perfdata_event){ event->name, event->attr,
							output_event_id(i) };
	}
	return perfdata_writer_open(&writer, &output->writer);
}

void output_release(struct output *output)
{
	perfdata_writer_free(output->writer);
	buf_release(&output->batch);
}

int output_start(struct output *output)
{
	return output->writer ? perfdata_writer_start(output->writer) : 0;
}

void output_mapping(struct output *output, const struct perfdata_origin *origin,
		    const struct perfdata_mapping *mapping, const char *table_name)
{
	perfdata_encode_mmap2(&output->batch, origin, mapping);
	if (output->writer && table_name && !output->err)
		output->err = perfdata_writer_note_mapping(output->writer, table_name, &mapping->id,
							   origin->misc == PERF_RECORD_MISC_KERNEL);
}

static int write_batch(struct output *output)
{
	output->err = output->err ?: output->batch.err;
	if (output->writer && output->batch.len && !output->err) {
		output->err = perfdata_writer_write(output->writer, output->batch.data,
						    output->batch.len);
		output->round_open = output->unsaved = true;
	}
	output->batch.len = 0;
	return output->err;
}

int output_make_room(struct output *output)
{
	return output->batch.len < BATCH_SIZE ? output->err : write_batch(output);
}

int output_end_round(struct output *output)
{
	if (output->batch.len || output->round_open)
		perfdata_encode_finished_round(&output->batch);
	write_batch(output);
	output->round_open = false;
	return output->err;
}

int output_checkpoint(struct output *output)
{
	if (!write_batch(output) && output->unsaved)
		output->err = perfdata_writer_checkpoint(output->writer);
	output->unsaved = false;
	return output->err;
}

int output_finish(struct output *output)
{
	int err = output_end_round(output);

	output->err = output->writer ? perfdata_writer_finish(output->writer) ?: err : err;
	return output->err;
}
