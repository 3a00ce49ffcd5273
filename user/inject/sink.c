// SPDX-License-Identifier: BSD-3-Clause
#include "inject/sink.h"

#include <errno.h>

#define FLUSH_SIZE (256 << 10)
#define ZSTD_LEVEL_MAX 22

int inject_sink_open(struct inject_sink *sink, const char *path, const struct logger *log)
{
	int err = outfile_open_or_stdout(path, 0600, log, &sink->file);

	sink->log = log;
	if (!err && isatty(outfile_fd(sink->file)))
		return log_fail(log, -EINVAL, "the output is a terminal; name a file with -o");
	return err;
}

void inject_sink_release(struct inject_sink *sink)
{
	outfile_free(sink->file);
	perfdata_compressor_free(sink->compressor);
	buf_release(&sink->pending);
	buf_release(&sink->packed);
}

int inject_sink_check(const struct inject_sink *sink, int err)
{
	if (err && err != -EPIPE)
		log_cause(sink->log, err, "cannot write %s", outfile_name(sink->file));
	return err;
}

int inject_sink_compress(struct inject_sink *sink, struct buf *feature)
{
	struct perfdata_compression input = {}, output;

	if (feature->len >= sizeof(input))
		memcpy(&input, feature->data, sizeof(input));
	sink->compressor = perfdata_compressor_new(min_u64(input.level ?: 1, ZSTD_LEVEL_MAX));
	if (!sink->compressor)
		return inject_sink_check(sink, -ENOMEM);
	output = perfdata_compressor_describe(sink->compressor);
	output.ratio = input.ratio;
	buf_splice(feature, 0, min_u64(feature->len, sizeof(output)), &output, sizeof(output));
	return inject_sink_check(sink, feature->err);
}

int inject_sink_flush(struct inject_sink *sink)
{
	struct buf *pending = &sink->pending, *out = sink->compressor ? &sink->packed : pending;
	int err = pending->err;

	for (size_t at = 0; sink->compressor && at < pending->len && !err;) {
		ssize_t taken = perfdata_compress(sink->compressor, pending->data + at,
						  pending->len - at, out);

		err = taken < 0 ? taken : 0;
		at += taken;
	}
	if (!err && out->len)
		err = outfile_write(sink->file, out->data, out->len);
	pending->len = out->len = 0;
	return inject_sink_check(sink, err);
}

int inject_sink_write(struct inject_sink *sink, const void *data, size_t len)
{
	return inject_sink_flush(sink) ?:
		       inject_sink_check(sink, outfile_write(sink->file, data, len));
}

/* Returns false if an old MMAP is too long to be upgraded. */
static bool add_with_id(struct buf *out, const struct perfdata_record *record,
			const struct build_id *id)
{
	struct perfdata_mmap2_record fixed = { .id_size = id->size };
	struct perfdata_parsed_mmap mmap;
	size_t rest;

	if (!perfdata_parse_mmap(record, &mmap))
		return false;
	rest = record->data + record->size - mmap.mapping.path;
	if (sizeof(fixed) + rest > PERFDATA_RECORD_MAX)
		return false;
	memcpy(&fixed.mmap, record->data, sizeof(fixed.mmap));
	fixed.mmap.header.type = PERF_RECORD_MMAP2;
	fixed.mmap.header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
	fixed.mmap.header.size = sizeof(fixed) + rest;
	memcpy(fixed.id, id->data, sizeof(fixed.id));
	fixed.prot = mmap.mapping.prot;
	fixed.flags = mmap.mapping.flags;
	buf_add(out, &fixed, sizeof(fixed));
	buf_add(out, mmap.mapping.path, rest);
	return true;
}

int inject_sink_copy(struct inject_sink *sink, const struct perfdata_record *record,
		     const struct build_id *id)
{
	if (record->is_payload)
		return inject_sink_write(sink, record->data, record->size);
	if (!id || !id->size || !add_with_id(&sink->pending, record, id))
		buf_add(&sink->pending, record->data, record->size);
	return sink->pending.len >= FLUSH_SIZE ? inject_sink_flush(sink) : 0;
}
