// SPDX-License-Identifier: BSD-3-Clause
#include "perfdata/feature.h"

#include <string.h>

/* perf works out the length of some features from this padding. */
#define STRING_ALIGN 64

void perfdata_features_release(struct perfdata_features *features)
{
	perfdata_for_each_feature(feature, features->present)
		perfdata_feature_clear(features, feature);
}

int perfdata_features_error(const struct perfdata_features *features)
{
	perfdata_for_each_feature(feature, features->present) {
		if (features->payloads[feature].err)
			return features->payloads[feature].err;
	}
	return 0;
}

struct buf *perfdata_feature_set(struct perfdata_features *features, unsigned int feature)
{
	features->present[feature / 64] |= 1ULL << feature % 64;
	features->payloads[feature].len = 0;
	return &features->payloads[feature];
}

void perfdata_feature_clear(struct perfdata_features *features, unsigned int feature)
{
	features->present[feature / 64] &= ~(1ULL << feature % 64);
	buf_release(&features->payloads[feature]);
}

void perfdata_add_string(struct buf *out, const char *text)
{
	size_t len = strlen(text), padded = align_up(len + 1, STRING_ALIGN);

	buf_add_u32(out, padded);
	buf_add(out, text, len);
	buf_add_zeros(out, padded - len);
}

const char *perfdata_feature_string(const struct perfdata_features *features, unsigned int feature)
{
	const struct buf *payload = &features->payloads[feature];
	size_t skip = sizeof(uint32_t);

	if (payload->len <= skip || !memchr(payload->data + skip, 0, payload->len - skip))
		return NULL;
	return payload->data + skip;
}

static void add_header(struct buf *out, uint32_t type, size_t body_size)
{
	struct perf_event_header header = { type, 0, sizeof(header) + body_size };

	buf_add(out, &header, sizeof(header));
}

static void add_padded(struct buf *out, const struct buf *payload)
{
	buf_add(out, payload->data, payload->len);
	buf_add_zeros(out, align_up(payload->len, 8) - payload->len);
}

void perfdata_encode_pipe_header(struct buf *out)
{
	buf_add_u64(out, PERFDATA_MAGIC);
	buf_add_u64(out, PERFDATA_PIPE_HEADER_SIZE);
}

void perfdata_encode_attr(struct buf *out, const void *attr, size_t attr_size, const uint64_t *ids,
			  size_t nr_ids)
{
	add_header(out, PERFDATA_RECORD_ATTR, attr_size + nr_ids * sizeof(*ids));
	buf_add(out, attr, attr_size);
	buf_add(out, ids, nr_ids * sizeof(*ids));
}

static void encode_feature(struct buf *out, unsigned int feature, const struct buf *payload)
{
	size_t size = sizeof(uint64_t) + align_up(payload->len, 8);

	if (sizeof(struct perf_event_header) + size > PERFDATA_RECORD_MAX)
		return;
	add_header(out, PERFDATA_RECORD_FEATURE, size);
	buf_add_u64(out, feature);
	add_padded(out, payload);
}

/* The payload follows the record and is not part of it, so it may have any size. */
static void encode_tracing_data(struct buf *out, const struct buf *payload)
{
	add_header(out, PERFDATA_RECORD_TRACING_DATA, 2 * sizeof(uint32_t));
	buf_add_u32(out, align_up(payload->len, 8));
	buf_add_u32(out, 0);
	add_padded(out, payload);
}

void perfdata_encode_features(struct buf *out, const struct perfdata_features *features)
{
	unsigned int end = PERFDATA_FEATURE_END;

	perfdata_for_each_feature(feature, features->present) {
		if (feature <= PERFDATA_FEATURE_BUILD_ID || !features->payloads[feature].len)
			continue;
		encode_feature(out, feature, &features->payloads[feature]);
		end = max_u64(end, feature + 1);
	}
	encode_feature(out, end, &(struct buf){});
	if (perfdata_feature_bit(features->present, PERFDATA_FEATURE_TRACING_DATA))
		encode_tracing_data(out, &features->payloads[PERFDATA_FEATURE_TRACING_DATA]);
}
