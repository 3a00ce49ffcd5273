/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * bidcollect: sampling, with the build id of every mapping that a stack passes through.
 *
 *	bidcollect_session_open(&opts, &session);
 *	bidcollect_session_start(session);
 *	while (bidcollect_session_poll(session, -1) == 0 && !told_to_stop)
 *		;
 *	bidcollect_session_stop(session);
 *	bidcollect_session_close(session);
 *
 * Functions return a negative errno on failure, after logging its cause. Nothing here prints,
 * exits or handles signals. One thread at a time may use a session.
 *
 * Structs grow at their end. Each starts with @sz, which whoever allocates it sets to its size.
 * In options, zero means the default, and an option that this release does not know gives -E2BIG.
 */
#ifndef BIDCOLLECT_H
#define BIDCOLLECT_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

const char *bidcollect_version(void);

enum bidcollect_log_level {
	BIDCOLLECT_LOG_ERROR,
	BIDCOLLECT_LOG_WARN,
	BIDCOLLECT_LOG_INFO,
	BIDCOLLECT_LOG_DEBUG,
};

/* @message is one line of printable UTF-8. Called only from within the functions below. */
typedef void bidcollect_log_fn(void *ctx, enum bidcollect_log_level level, const char *message);

/* How changes to address spaces are noticed. */
enum bidcollect_hooks {
	BIDCOLLECT_HOOKS_AUTO, /* the first of these that the kernel has */
	BIDCOLLECT_HOOKS_COUNTER, /* the kernel counts them itself */
	BIDCOLLECT_HOOKS_FENTRY,
	BIDCOLLECT_HOOKS_TRACEPOINT,
};

enum bidcollect_id_source {
	BIDCOLLECT_ID_SOURCE_AUTO, /* the kernel, and the loader where that fails */
	BIDCOLLECT_ID_SOURCE_KERNEL,
	BIDCOLLECT_ID_SOURCE_LOADER,
};

struct bidcollect_event_opts {
	size_t sz;
	const char *spec; /* as for perf record -e: one event, or a list with commas */
	const char *filter; /* on a tracepoint's fields */
	const char *cgroup; /* only tasks under this one, named from the root of cgroup v2 */
};

/* Flags for bidcollect_opts. */
#define BIDCOLLECT_KERNEL_CALLCHAINS (1ULL << 0)
#define BIDCOLLECT_USER_CALLCHAINS (1ULL << 1)
#define BIDCOLLECT_FRAME_POINTERS (1ULL << 2) /* walk user stacks by frame pointers alone */
#define BIDCOLLECT_USER_ONLY (1ULL << 3) /* as if events without :u or :k had :u */
#define BIDCOLLECT_KERNEL_ONLY (1ULL << 4) /* likewise :k */
#define BIDCOLLECT_THREADS (1ULL << 5) /* @pids are threads */
#define BIDCOLLECT_FROM_EXEC (1ULL << 6) /* sample the one process in @pids from its next exec */
#define BIDCOLLECT_BY_UID (1ULL << 7) /* only tasks with @uid as their real or effective one */
#define BIDCOLLECT_ALL_MAPPINGS (1ULL << 8) /* also those that no frame passes through */
#define BIDCOLLECT_SAMPLE_CGROUPS (1ULL << 9)
#define BIDCOLLECT_NO_BPF_NAMES (1ULL << 10)
#define BIDCOLLECT_NO_ID_TABLE (1ULL << 11) /* ids only in MMAP2 records */
#define BIDCOLLECT_TO_FD (1ULL << 12) /* write perf's pipe format to @output_fd */
#define BIDCOLLECT_USE_CLOCK (1ULL << 13) /* times are by @clock, not CLOCK_MONOTONIC */

#define BIDCOLLECT_FREQUENCY_MAX UINT64_MAX

/* Only @log and @log_ctx are used after bidcollect_session_open() returns. */
struct bidcollect_opts {
	size_t sz;
	uint64_t flags;
	bidcollect_log_fn *log;
	void *log_ctx;

	/* What to sample. The default is cycles, or else cpu-clock, at 4000 Hz. */
	const struct bidcollect_event_opts *const *events;
	size_t nr_events;
	uint64_t frequency;
	uint64_t period;
	uint64_t delay_ms;
	uint32_t max_stack; /* frames in each of the kernel and the user stack; 127 by default */
	uid_t uid;

	/* Whom: these tasks and their later offspring, or else all in our PID namespace. */
	const pid_t *pids;
	size_t nr_pids;
	const char *cpus; /* a list such as "0,2-3" */

	/* Where to. With neither @output_path nor BIDCOLLECT_TO_FD, samples are only counted. */
	const char *output_path;
	int output_fd;
	int zstd_level;
	uint64_t max_size; /* sampling ends once the output has this many bytes */
	const char *const *argv; /* a command line for the file's header, ended by NULL */
	const char *cache_dir; /* where to keep binaries, in perf's layout; NULL keeps none */
	uint64_t cache_budget; /* the most bytes to add to it; 2 GiB by default */

	uint64_t ring_size; /* bytes for each CPU, rounded up to a power of two */
	uint32_t hooks; /* enum bidcollect_hooks */
	uint32_t id_source; /* enum bidcollect_id_source */
	int64_t clock; /* a clockid_t */
	uint64_t unwind_budget; /* the most memory for unwind tables; 128 MiB by default */
};

struct bidcollect_session;

/* Does all that can fail, short of touching the output. Forks one helper process. */
int bidcollect_session_open(const struct bidcollect_opts *opts,
			    struct bidcollect_session **session);
/* Begins to sample. A file that was at the output's path gets the suffix ".old". */
int bidcollect_session_start(struct bidcollect_session *session);

#define BIDCOLLECT_DONE 1

/*
 * Waits for work, at most @timeout_ms unless that is negative, and does it. Returns 0, also when
 * interrupted by a signal, or BIDCOLLECT_DONE once the targets are gone or the output is full.
 */
int bidcollect_session_poll(struct bidcollect_session *session, int timeout_ms);
/* Readable when bidcollect_session_poll() has work. */
int bidcollect_session_fd(const struct bidcollect_session *session);
/* Ends sampling and completes the output. Call it after a failed poll too. */
int bidcollect_session_stop(struct bidcollect_session *session);
/* Stops the session if it still runs. Accepts NULL. */
void bidcollect_session_close(struct bidcollect_session *session);

/* Once stopped, samples_kept + samples_lost == samples_taken. */
struct bidcollect_stats {
	size_t sz;
	uint64_t samples_taken;
	uint64_t samples_kept;
	uint64_t samples_lost;
	uint64_t samples_outside; /* of other PID namespaces, and not taken */
	uint64_t records_lost; /* other than samples */
	uint64_t recursion_misses; /* times that the kernel skipped a program; known once stopped */
	uint64_t bytes_written;
	/* The user-space binaries in the recording. */
	uint64_t ids_from_kernel;
	uint64_t ids_from_loader;
	uint64_t ids_missing;
	/* Unless BIDCOLLECT_FRAME_POINTERS is set. */
	uint64_t user_stacks;
	uint64_t complete_stacks; /* those that reached their thread's root */
	uint64_t stacks_by_loader; /* those that BPF had no table to finish */
	uint64_t unwind_table_bytes;
};

int bidcollect_session_stats(const struct bidcollect_session *session,
			     struct bidcollect_stats *stats);

typedef int bidcollect_count_fn(void *ctx, const char *what, uint64_t count);

/* Calls @fn for each cause of incomplete stacks. Stops at a result other than 0, and returns it. */
int bidcollect_session_cut_stacks(const struct bidcollect_session *session, bidcollect_count_fn *fn,
				  void *ctx);

#define BIDCOLLECT_BINARY_HIT (1ULL << 0) /* some frame passed through it */

/* Valid during the callback. @path comes from the sampled process, and may hold any bytes. */
struct bidcollect_binary {
	size_t sz;
	uint64_t flags;
	const char *path;
	const uint8_t *id;
	size_t id_size;
	/* Each is NULL, or says in words what is wrong. */
	const char *why_no_id;
	const char *why_not_cached;
	const char *id_clash;
};

typedef int bidcollect_binary_fn(void *ctx, const struct bidcollect_binary *binary);

/* Calls @fn for each binary in the recording. Stops at a result other than 0, and returns it. */
int bidcollect_session_binaries(const struct bidcollect_session *session, bidcollect_binary_fn *fn,
				void *ctx);

typedef void bidcollect_fact_fn(void *ctx, const char *name, const char *value);

/*
 * Tries what a session with @opts would use, and reports each finding to @fn. Returns 0 if this
 * kernel can record.
 */
int bidcollect_check(const struct bidcollect_opts *opts, bidcollect_fact_fn *fn, void *ctx);

#ifdef __cplusplus
}
#endif

#endif /* BIDCOLLECT_H */
