/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The keeper is a helper process that opens sampled files, reads the ids that BPF could not, makes
 * unwind tables and fills the cache. A hung file system stops one of its threads, never the caller.
 *
 * Only keeper_finish() and keeper_close() wait. A handle is for one thread at a time, which need
 * not be the one that started it.
 */
#pragma once

#include <sys/types.h>

#include "base/build_id.h"
#include "base/cleanup.h"
#include "base/log.h"

#define KEEPER_DEFAULT_BUDGET (2ULL << 30)

struct keeper;

struct keeper_opts {
	/* NULL caches nothing, and makes every request @id_only. */
	const char *cache_dir;
	/* The most bytes to add to the cache; 0 means KEEPER_DEFAULT_BUDGET. */
	uint64_t budget;
	/*
	 * In place of @budget, the most bytes in the whole cache. Entries are evicted, but for
	 * those of the last two generations of requests and those that the recordings @kept_stem.*
	 * need.
	 */
	uint64_t max_size;
	const char *kept_stem;
	/* Must outlive the keeper. Called only from within the functions below. */
	const struct logger *log;
};

enum keeper_kind {
	/* A mapped file. Uses every field of the request. */
	KEEPER_FILE,
	/* The vdso of @pid and @tid at @start to @end, or our own if @pid is 0. */
	KEEPER_VDSO,
	/*
	 * The module with @id in the host's file @path, compressed or not. It is cached unpacked,
	 * under @path less its compression suffix: name it so in MMAP2, whatever the compression.
	 * For a module without a file, pass "[NAME]": its symbols are then taken from the kernel.
	 */
	KEEPER_MODULE,
	/* The running kernel's own symbols. Once is enough: modules come by KEEPER_MODULE. */
	KEEPER_KALLSYMS,
	/*
	 * The perf map of @pid and @tid, if they live in other namespaces. Its outcome comes when
	 * the process ends or at keeper_finish(). Needs no cache.
	 */
	KEEPER_JIT,
};

#define KERNEL_MINOR_BITS 20

/* The inode behind a mapping, as the kernel holds it. */
struct keeper_inode {
	uint64_t ino;
	uint64_t size;
	int64_t mtime_ns;
	int64_t ctime_ns;
	uint32_t dev; /* super_block.s_dev: major << KERNEL_MINOR_BITS | minor */
	uint32_t nlink;
};

struct keeper_request {
	uint64_t cookie;
	enum keeper_kind kind;
	/* Goes up when all that earlier requests were for is in a file that has appeared. */
	uint32_t generation;
	/* If set, only a file with this id will do. */
	struct build_id id;
	/* Do not copy the file into the cache. */
	bool id_only;
	/* Reply with its unwind table too. For KEEPER_FILE and KEEPER_VDSO. */
	bool want_table;
	/* In our PID namespace. */
	pid_t pid;
	pid_t tid;
	uint64_t start;
	uint64_t end;
	/* As the process saw it; "/memfd:NAME" for a memfd. Copied. */
	const char *path;
	struct keeper_inode inode;
	/*
	 * CLOCK_MONOTONIC when @inode was read. Timestamps prove nothing about a file that was
	 * written in the same clock tick, and this tells whether it was.
	 */
	uint64_t seen_ns;
};

enum keeper_id_status {
	KEEPER_ID_FOUND,
	KEEPER_ID_NOT_ELF,
	KEEPER_ID_NO_NOTE,
	/* Worth another request, from another process that maps the file. */
	KEEPER_ID_GONE,
	/* What is there now is not what was mapped. */
	KEEPER_ID_CHANGED,
	/* Written in the clock tick of @seen_ns. Worth another request, from a later sighting. */
	KEEPER_ID_TOO_FRESH,
	/* Still unanswered at keeper_finish(). */
	KEEPER_ID_STUCK,
	/* See @err. */
	KEEPER_ID_ERROR,
};

enum keeper_outcome {
	KEEPER_CACHED,
	KEEPER_ALREADY_CACHED,
	/* There was nothing to keep: @id_only, no id, or a perf map that perf finds by itself. */
	KEEPER_SKIPPED,
	/* The cache has a different file with this id, and keeps it. */
	KEEPER_CLASH,
	KEEPER_OVER_BUDGET,
	KEEPER_DISK_FULL,
	/* Both are worth another request, from another process that maps a file with the id. */
	KEEPER_GONE,
	KEEPER_CHANGED,
	/* Still unanswered at keeper_finish(). */
	KEEPER_STUCK,
	/* See @err. */
	KEEPER_ERROR,
};

enum keeper_table_status {
	KEEPER_TABLE_READY,
	/* Not ELF, or ELF that says nothing about unwinding. */
	KEEPER_TABLE_NO_DATA,
	/* 32-bit, or for another machine. */
	KEEPER_TABLE_FOREIGN,
	KEEPER_TABLE_TOO_LARGE,
	/* These three are worth another request, as are their namesakes for ids. */
	KEEPER_TABLE_GONE,
	KEEPER_TABLE_CHANGED,
	KEEPER_TABLE_TOO_FRESH,
	/* Still unanswered at keeper_finish(). */
	KEEPER_TABLE_STUCK,
	/* See @err. */
	KEEPER_TABLE_ERROR,
};

struct keeper_table {
	enum keeper_table_status status;
	/* A sealed memfd with a valid table, or -1. Whoever takes the reply closes it. */
	int fd;
	/* In bytes. */
	uint64_t size;
	/* Of the content, under a secret of this keeper: no file can aim at another's hash. */
	uint64_t hash;
};

enum keeper_stage {
	KEEPER_STAGE_ID,
	KEEPER_STAGE_TABLE,
	KEEPER_STAGE_DONE,
};

/*
 * Each accepted request gets exactly one KEEPER_STAGE_DONE reply, even if the helper dies. Before
 * it, KEEPER_FILE and KEEPER_VDSO get exactly one KEEPER_STAGE_ID reply and then, with @want_table,
 * exactly one KEEPER_STAGE_TABLE reply. An id that came with the request stays right whatever they
 * say.
 */
struct keeper_reply {
	uint64_t cookie;
	enum keeper_kind kind;
	enum keeper_stage stage;
	/* For KEEPER_STAGE_ID. */
	enum keeper_id_status id_status;
	struct build_id id;
	/* For KEEPER_STAGE_TABLE. */
	struct keeper_table table;
	/* For KEEPER_STAGE_DONE. */
	enum keeper_outcome outcome;
	/* A negative errno with KEEPER_ID_ERROR, KEEPER_TABLE_ERROR and KEEPER_ERROR, else 0. */
	int err;
};

/* Forks, so it is cheapest before the caller has mapped much. */
int keeper_start(struct keeper **out, const struct keeper_opts *opts);
/* Readable, level-triggered, when keeper_next() has something to do. */
int keeper_fd(const struct keeper *keeper);
/* The helper process, whose own system calls a recording may want to leave out. */
pid_t keeper_pid(const struct keeper *keeper);
/* Returns 0, -ENOBUFS if too many requests are unanswered, or -EPIPE if the helper has ended. */
int keeper_submit(struct keeper *keeper, const struct keeper_request *request);
/* Takes the next reply, if there is one. Call it until it returns false. */
bool keeper_next(struct keeper *keeper, struct keeper_reply *reply);
/*
 * Waits for the open requests while they make progress, and ends the helper. Afterwards
 * keeper_next() yields all the replies that are still owed.
 */
void keeper_finish(struct keeper *keeper);
/* Abandons what is unfinished. */
void keeper_close(struct keeper *keeper);
DEFINE_AUTO(struct keeper, keeper_close)

/* Phrases for a summary, such as "no build-id note". For errors, add the text of @err. */
const char *keeper_id_status_text(enum keeper_id_status status);
const char *keeper_table_status_text(enum keeper_table_status status);
const char *keeper_outcome_text(enum keeper_outcome outcome);
