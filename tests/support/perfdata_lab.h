/* SPDX-License-Identifier: BSD-3-Clause */
/* For tests of perf.data: making recordings up, and reading them back. */
#pragma once

#include "base/buf.h"
#include "perfdata/encode.h"
#include "perfdata/writer.h"

#define TAPE_EVENT_ID 7
#define TAPE_SAMPLE_TYPE (PERFDATA_SAMPLE_BASE | PERF_SAMPLE_CALLCHAIN)

/* A log that keeps its lines. */
struct tape_log {
	struct logger log;
	char text[8192];
};

const struct logger *tape_log_init(struct tape_log *log);

/* The one event of made-up recordings. Its times are on CLOCK_MONOTONIC. */
struct perfdata_event tape_event(void);
struct perfdata_origin tape_origin(uint32_t pid, uint64_t time);

/* Maps @len bytes of @path. With @id_byte 0 it has no id, and the inode of @path, if any. */
void tape_map(struct buf *tape, uint32_t pid, uint64_t time, uint64_t start, uint64_t len,
	      const char *path, uint8_t id_byte);
/* A user sample at @leaf, called from @caller unless that is 0. */
void tape_sample(struct buf *tape, uint32_t pid, uint64_t time, uint64_t leaf, uint64_t caller);
/* Writes the records as a file without an id table, or as a pipe. Returns 0 or an errno. */
int tape_save(const struct buf *tape, const char *path, bool as_pipe, int zstd_level);
/* Appends the records of @path that have @type. Returns how many, or a negative errno. */
int tape_load(const char *path, uint32_t type, struct buf *out, const struct logger *log);
/* Returns a path that reads the content of @path through a pipe, once. */
const char *tape_through_pipe(const char *path, char name[32]);
