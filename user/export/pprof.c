// SPDX-License-Identifier: BSD-3-Clause
/*
 * pprof's profile.proto, gzipped. It takes only two of protobuf's encodings, which is less code
 * than the structs of a library would be to fill, and nothing more for `record` to load.
 */
#define ZLIB_CONST
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"
#include "export/formats.h"

/* clang-format off */
enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

/* The numbers of the fields, a message a line. */
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING_TABLE,
       TIME_NANOS = 9, DURATION_NANOS, PERIOD_TYPE, PERIOD };
enum { VALUE_TYPE = 1, VALUE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_STRING };
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_FILE,
       MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1 };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME };
/* clang-format on */

#define GZIP_WINDOW (MAX_WBITS + 16)
#define GZIP_MEMORY 8

struct encoder {
	const struct profile *profile;
	/* The profile, a message in it, and a message or a list in that. */
	struct buf whole, message, part;
	struct pool strings;
	struct pool binaries, functions; /* pointers to those in use */
	struct buf escaped;
};

static void encoder_release(struct encoder *encoder)
{
	buf_release(&encoder->whole);
	buf_release(&encoder->message);
	buf_release(&encoder->part);
	buf_release(&encoder->escaped);
	pool_release(&encoder->strings);
	pool_release(&encoder->binaries);
	pool_release(&encoder->functions);
}

static void add_varint(struct buf *out, uint64_t value)
{
	uint8_t bytes[10];
	size_t len = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[len++] = value | 0x80;
	bytes[len++] = value;
	buf_add(out, bytes, len);
}

static void add_number(struct buf *out, unsigned int field, uint64_t value)
{
	if (!value)
		return;
	add_varint(out, field << 3 | WIRE_VARINT);
	add_varint(out, value);
}

static void add_bytes(struct buf *out, unsigned int field, const void *data, size_t len)
{
	add_varint(out, field << 3 | WIRE_BYTES);
	add_varint(out, len);
	buf_add(out, data, len);
}

/* Empties @inner. */
static void nest(struct buf *out, unsigned int field, struct buf *inner)
{
	add_bytes(out, field, inner->data, inner->len);
	out->err = out->err ?: inner->err;
	inner->len = 0;
}

/* Strings must be valid UTF-8, and pprof prints them to terminals as they are. */
static void add_string(struct encoder *encoder, struct buf *out, unsigned int field,
		       const char *text)
{
	const char *entry;

	encoder->escaped.len = 0;
	text_escape(&encoder->escaped, text);
	entry = pool_add_string(&encoder->strings, buf_str(&encoder->escaped));
	add_number(out, field, entry ? pool_index(entry) : 0);
}

static uint64_t id_of(const void *item)
{
	return pool_index(item) + 1;
}

/* Notes that @item needs a message. */
static uint64_t refer_to(struct pool *used, const void *item)
{
	pool_add(used, &item, sizeof(item), sizeof(item));
	return id_of(item);
}

static void add_value_type(struct encoder *encoder, unsigned int field, const char *type,
			   const char *unit)
{
	add_string(encoder, &encoder->message, VALUE_TYPE, type);
	add_string(encoder, &encoder->message, VALUE_UNIT, unit);
	nest(&encoder->whole, field, &encoder->message);
}

/* For a clock these are the types of Go's CPU profiles, which other tools know. */
static void add_header(struct encoder *encoder)
{
	const struct profile_event *event = encoder->profile->event;
	const char *type = event->is_clock ? "cpu" : event->name;
	const char *unit = event->is_clock ? "nanoseconds" : "count";

	add_value_type(encoder, SAMPLE_TYPE, "samples", "count");
	add_value_type(encoder, SAMPLE_TYPE, type, unit);
	add_value_type(encoder, PERIOD_TYPE, type, unit);
	add_number(&encoder->whole, PERIOD, event->period / event->count);
	add_number(&encoder->whole, TIME_NANOS, encoder->profile->start_ns);
	add_number(&encoder->whole, DURATION_NANOS, encoder->profile->duration_ns);
}

static void add_label(struct encoder *encoder, const char *key, const char *value)
{
	if (!value)
		return;
	add_string(encoder, &encoder->part, LABEL_KEY, key);
	add_string(encoder, &encoder->part, LABEL_STRING, value);
	nest(&encoder->message, SAMPLE_LABEL, &encoder->part);
}

static void add_sample(struct encoder *encoder, const struct profile_sample *sample)
{
	char pid[24];

	for (size_t i = 0; i < profile_depth(sample); i++)
		add_varint(&encoder->part, id_of(sample->stack[i]));
	nest(&encoder->message, SAMPLE_LOCATIONS, &encoder->part);
	add_varint(&encoder->part, sample->count);
	add_varint(&encoder->part, sample->period);
	nest(&encoder->message, SAMPLE_VALUES, &encoder->part);
	/* As a number, pid 0 could not be told from none. */
	snprintf(pid, sizeof(pid), "%" PRId64, sample->pid);
	add_label(encoder, "pid", sample->pid < 0 ? NULL : pid);
	add_label(encoder, "comm", sample->comm);
	add_label(encoder, "cgroup", sample->cgroup);
	add_label(encoder, "host", sample->host);
	nest(&encoder->whole, SAMPLE, &encoder->message);
}

/* A location without a name has no line, and a server can still name it by id and offset. */
static void add_location(struct encoder *encoder, const struct profile_location *location)
{
	const struct profile_binary *binary = location->binary;
	struct buf *out = &encoder->message;

	add_number(out, LOCATION_ID, id_of(location));
	if (profile_is_mapped(binary))
		add_number(out, LOCATION_MAPPING, refer_to(&encoder->binaries, binary));
	add_number(out, LOCATION_ADDRESS, binary->bias + location->offset);
	if (location->function->symbol || !profile_is_mapped(binary)) {
		add_number(&encoder->part, LINE_FUNCTION,
			   refer_to(&encoder->functions, location->function));
		nest(out, LOCATION_LINE, &encoder->part);
	}
	nest(&encoder->whole, LOCATION, out);
}

static void add_mapping(struct encoder *encoder, const struct profile_binary *binary)
{
	bool is_kernel = binary->kind == CODE_KERNEL;
	struct buf *out = &encoder->message;
	char file[2 * PROFILE_NAME_MAX];

	/* pprof takes the kernel as perf records it: named for a symbol, at whose address it
	 * starts. */
	snprintf(file, sizeof(file), "%s%s", binary->path,
		 is_kernel && binary->bias ? binary->detail : "");
	add_number(out, MAPPING_ID, id_of(binary));
	add_number(out, MAPPING_START, binary->start);
	add_number(out, MAPPING_LIMIT, binary->end);
	add_number(out, MAPPING_OFFSET, is_kernel ? binary->bias : binary->start - binary->bias);
	add_string(encoder, out, MAPPING_FILE, file);
	add_string(encoder, out, MAPPING_BUILD_ID, build_id_hex(&binary->id));
	/* Without an id, a reader that looked for symbols itself could only go by the path. */
	add_number(out, MAPPING_HAS_FUNCTIONS, binary->has_symbols || !binary->id.size);
	nest(&encoder->whole, MAPPING, out);
}

/* pprof takes the first mapping for the program. */
static void add_mappings(struct encoder *encoder)
{
	pool_for_each(const struct profile_binary *, binary, &encoder->binaries) {
		if (profile_is_program(*binary))
			add_mapping(encoder, *binary);
	}
	pool_for_each(const struct profile_binary *, binary, &encoder->binaries) {
		if (!profile_is_program(*binary))
			add_mapping(encoder, *binary);
	}
}

static void add_function(struct encoder *encoder, const struct profile_function *function)
{
	struct buf *out = &encoder->message;

	add_number(out, FUNCTION_ID, id_of(function));
	add_string(encoder, out, FUNCTION_NAME, function->name);
	/* If the two are equal, pprof cuts out whatever is in brackets. */
	if (function->symbol &&
	    (function->symbol != function->name || !strpbrk(function->name, "<(")))
		add_string(encoder, out, FUNCTION_SYSTEM_NAME, function->symbol);
	nest(&encoder->whole, FUNCTION, out);
}

static int gzip(const struct buf *plain, struct buf *out)
{
	z_stream stream = { .next_in = (const Bytef *)plain->data, .avail_in = plain->len };
	bool done;

	/* Protobuf's own limit. */
	if (plain->len > INT_MAX)
		return -EFBIG;
	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	stream.avail_out = deflateBound(&stream, plain->len);
	stream.next_out = buf_extend(out, stream.avail_out);
	done = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;
	deflateEnd(&stream);
	if (!done)
		return -ENOMEM;
	out->len -= stream.avail_out;
	return 0;
}

int export_pprof(const struct profile *profile, const struct export_opts *opts, struct buf *out)
{
	auto_with(encoder_release) struct encoder encoder = { .profile = profile };

	pool_add_string(&encoder.strings, "");
	add_header(&encoder);
	profile_for_each_sample(sample, profile)
		add_sample(&encoder, sample);
	pool_for_each(const struct profile_location, location, &profile->locations) {
		if (location->function)
			add_location(&encoder, location);
	}
	add_mappings(&encoder);
	pool_for_each(const struct profile_function *, function, &encoder.functions)
		add_function(&encoder, *function);
	pool_for_each(const char, text, &encoder.strings)
		add_bytes(&encoder.whole, STRING_TABLE, text, strlen(text));
	if (encoder.whole.err || encoder.escaped.err || encoder.strings.err ||
	    encoder.binaries.err || encoder.functions.err)
		return -ENOMEM;
	return gzip(&encoder.whole, out);
}
