/* SPDX-License-Identifier: BSD-3-Clause */
/* Packs records into PERFDATA_RECORD_COMPRESSED, as pieces of one endless zstd frame. */
#pragma once

#include "base/buf.h"
#include "perfdata/format.h"

/* The most input that one compressed record is sure to hold. */
#define PERFDATA_COMPRESS_CHUNK (62 << 10)

struct perfdata_compressor;

/* Returns NULL if memory is short. zstd clamps @level to its range. */
struct perfdata_compressor *perfdata_compressor_new(int level);
void perfdata_compressor_free(struct perfdata_compressor *compressor);

/*
 * Appends the packed form of the first few of @records, which are whole. Returns how many bytes of
 * them that is, or a negative errno. Records of perf's own types stay as they are.
 */
ssize_t perfdata_compress(struct perfdata_compressor *compressor, const void *records, size_t len,
			  struct buf *out);
/* The payload of PERFDATA_FEATURE_COMPRESSED, with the ratio so far. */
struct perfdata_compression perfdata_compressor_describe(
	const struct perfdata_compressor *compressor);
