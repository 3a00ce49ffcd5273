// SPDX-License-Identifier: BSD-3-Clause
#include "collect/stream.h"

#include <errno.h>

#include "base/clock.h"

/* With this much queued, records stop waiting for ids. */
#define MAX_QUEUED (16 << 20)
#define LISTING_CHUNK 32768

#define RECORD_QUEUED_MAPPING 0x8002

struct queued_mapping {
	struct bidcollect_record head;
	struct bidcollect_task task;
	struct mapping mapping;
	uint64_t slot;
};

int stream_init(struct stream *stream, size_t nr_rings)
{
	const struct programs *programs = stream->programs;

	stream->slots = calloc(programs->nr_cpus, sizeof(*stream->slots));
	stream->reported_lost = calloc(programs->nr_cpus * programs->nr_events, sizeof(uint64_t));
	if (!stream->slots || !stream->reported_lost)
		return -ENOMEM;
	return order_init(&stream->order, nr_rings + 1);
}

/* The references in slots and queues go with the files themselves. */
void stream_release(struct stream *stream)
{
	for (size_t cpu = 0; stream->slots && cpu < stream->programs->nr_cpus; cpu++)
		buf_release(&stream->slots[cpu]);
	free(stream->slots);
	free(stream->reported_lost);
	order_release(&stream->order);
}

static size_t own_queue(const struct stream *stream)
{
	return stream->order.nr_queues - 1;
}

static int take_mapping(struct stream *stream, size_t queue,
			const struct bidcollect_mapping_record *record)
{
	struct queued_mapping queued = {
		.head = record->head,
		.task = record->task,
		.mapping = { record->start, record->end, record->offset, .prot = record->prot,
			     .shared = record->head.flags & BIDCOLLECT_MAPPING_SHARED },
		.slot = record->slot,
	};
	int err = files_get_mapped(stream->files, record, record->head.time - stream->clock_offset,
				   &queued.mapping.file);

	queued.head.kind = RECORD_QUEUED_MAPPING;
	queued.head.size = sizeof(queued);
	return err ?: order_push(&stream->order, queue, &queued.head);
}

int stream_take(void *ctx, size_t ring, const struct bidcollect_record *record)
{
	struct stream *stream = ctx;
	int err = 0;

	if (record->kind == BIDCOLLECT_RECORD_MAPPING)
		return take_mapping(stream, ring, (const void *)record);
	if (record->kind == BIDCOLLECT_RECORD_SAMPLE)
		err = cgroup_names_learn(&stream->sink->cgroups,
					 ((const struct bidcollect_sample_record *)record)->cgroup);
	return err ?: order_push(&stream->order, ring, record);
}

int stream_take_symbol(void *ctx, const struct kernel_symbol_record *record)
{
	struct stream *stream = ctx;

	return order_push(&stream->order, own_queue(stream), &record->head);
}

/* Takes the whole records in @bytes, and leaves the rest there. */
static int take_listed(struct stream *stream, struct buf *bytes)
{
	size_t at = 0;
	int err = 0;

	while (!err && bytes->len - at >= sizeof(struct bidcollect_record)) {
		const struct bidcollect_record *record = (const void *)(bytes->data + at);

		if (record->size > bytes->len - at)
			break;
		err = stream_take(stream, own_queue(stream), record);
		at += record->size;
	}
	buf_splice(bytes, 0, at, NULL, 0);
	return err;
}

int stream_take_listing(struct stream *stream, int fd)
{
	auto_buf struct buf bytes = {};
	int err = 0;

	while (!err) {
		void *chunk = buf_extend(&bytes, LISTING_CHUNK);
		ssize_t len = chunk ? read(fd, chunk, LISTING_CHUNK) : -1;

		/* The iterator gives up its turn after a million mappings without output. */
		if (len <= 0 && (!len || (errno != EAGAIN && errno != EINTR)))
			return len ? -errno : 0;
		bytes.len -= LISTING_CHUNK - (len < 0 ? 0 : len);
		err = take_listed(stream, &bytes);
		files_update(stream->files);
	}
	return err;
}

static int pass_mapping(struct stream *stream, struct queued_mapping *queued)
{
	struct buf *slots = &stream->slots[queued->head.cpu];
	size_t needed = (queued->slot + 1) * sizeof(struct mapping);
	struct mapping *slot;

	if (queued->slot == BIDCOLLECT_NO_SLOT) {
		int err = sink_list_mapping(stream->sink, &queued->task, &queued->mapping);

		file_put(queued->mapping.file);
		return err;
	}
	if (slots->len < needed)
		buf_add_zeros(slots, needed - slots->len);
	if (slots->err)
		return slots->err;
	slot = buf_items(slots, struct mapping) + queued->slot;
	file_put(slot->file);
	*slot = queued->mapping;
	return 0;
}

static int pass_sample(struct stream *stream, const struct bidcollect_sample_record *record)
{
	struct sample sample = sample_of(record);

	sample.mappings = buf_items(&stream->slots[record->head.cpu], struct mapping);
	return sink_sample(stream->sink, &sample);
}

static bool must_wait(const struct stream *stream, const struct bidcollect_record *record)
{
	const struct file *file;

	if (record->kind != RECORD_QUEUED_MAPPING || !stream->may_wait)
		return false;
	file = ((const struct queued_mapping *)record)->mapping.file;
	return file && file->id_deadline && now_ns() < file->id_deadline &&
	       stream->order.bytes < MAX_QUEUED;
}

static int dispatch(struct stream *stream, struct bidcollect_record *record)
{
	switch (record->kind) {
	case BIDCOLLECT_RECORD_SAMPLE:
		return pass_sample(stream, (void *)record);
	case RECORD_QUEUED_MAPPING:
		return pass_mapping(stream, (void *)record);
	case BIDCOLLECT_RECORD_MODULE:
		return kernel_view_add_module(&stream->sink->kernel, (void *)record);
	case RECORD_KERNEL_SYMBOL:
		return kernel_view_add_symbol(&stream->sink->kernel, (void *)record);
	default:
		return view_event(&stream->sink->view, (void *)record);
	}
}

static int pass_record(void *ctx, struct bidcollect_record *record)
{
	struct stream *stream = ctx;

	if (must_wait(stream, record))
		return ORDER_WAIT;
	sink_advance(stream->sink, record->time, record->cpu);
	return dispatch(stream, record) ?: output_make_room(&stream->sink->output);
}

static void report_losses(struct stream *stream)
{
	const struct programs *programs = stream->programs;
	uint64_t *reported = stream->reported_lost;

	for (size_t cpu = 0; cpu < programs->nr_cpus; cpu++) {
		for (size_t event = 0; event < programs->nr_events; event++, reported++) {
			uint64_t lost = programs_tally(programs, cpu, event)->lost;

			if (lost == *reported)
				continue;
			sink_advance(stream->sink, stream->order.time, cpu);
			sink_lost(stream->sink, event, lost - *reported);
			*reported = lost;
		}
	}
}

static int flush(struct stream *stream, uint64_t record_time, bool may_wait)
{
	int result;

	stream->may_wait = may_wait;
	result = order_flush(&stream->order, record_time, pass_record, stream);
	if (result < 0)
		return result;
	report_losses(stream);
	return output_end_round(&stream->sink->output);
}

int stream_flush(struct stream *stream, uint64_t time)
{
	return flush(stream, time + stream->clock_offset, true);
}

int stream_end(struct stream *stream)
{
	const struct programs *programs = stream->programs;
	int err = flush(stream, UINT64_MAX, false);

	for (size_t event = 0; event < programs->nr_events; event++) {
		uint64_t lost = 0;

		for (size_t cpu = 0; cpu < programs->nr_cpus; cpu++)
			lost += stream->reported_lost[cpu * programs->nr_events + event];
		if (lost)
			sink_lost_in_all(stream->sink, event, lost);
	}
	return err;
}
