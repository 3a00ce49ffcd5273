// SPDX-License-Identifier: BSD-3-Clause
/* A session's life: the order in which its parts start, run and stop. */
#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "collect/attachments.h"
#include "collect/kernel_side.h"
#include "collect/ksymbols.h"
#include "collect/libbpf_log.h"
#include "collect/opts.h"
#include "collect/stream.h"

#define TICK_NS (100 * NSEC_PER_MSEC)
#define CHECKPOINT_NS (500 * NSEC_PER_MSEC)
/* How long a record may take from its timestamp into a ring and still be written in its place. */
#define SETTLE_NS (10 * NSEC_PER_MSEC)

enum wakeup {
	WAKEUP_RECORDS,
	WAKEUP_TICK,
	WAKEUP_HOTPLUG
};
enum session_state {
	SESSION_OPEN,
	SESSION_RUNNING,
	SESSION_STOPPED
};

struct bidcollect_session {
	struct caller_log log;
	struct bidcollect_opts opts; /* its pointers are stale once the session is open */
	struct kernel_side side;
	struct files *files;
	struct tables *tables;
	struct sink sink;
	struct stream stream;
	struct attachments *attachments;
	struct ksymbol_feed *ksymbols;
	int epoll_fd, timer_fd;

	enum session_state state;
	bool done;
	int err;
	uint64_t sampling_from; /* 0 once sampling has begun */
	uint64_t next_checkpoint;
	uint64_t recursion_misses;
};

const char *bidcollect_version(void)
{
	return BIDCOLLECT_VERSION;
}

static int watch(const struct bidcollect_session *session, int fd, enum wakeup wakeup)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = wakeup };

	return epoll_ctl(session->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static int open_loop(struct bidcollect_session *session)
{
	int hotplug_fd = attachments_hotplug_fd(session->attachments);
	int err;

	session->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	session->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	err = session->epoll_fd < 0 || session->timer_fd < 0 ? -errno : 0;
	err = err ?: watch(session, session->timer_fd, WAKEUP_TICK);
	err = err ?: watch(session, keeper_fd(files_keeper(session->files)), WAKEUP_RECORDS);
	if (!err && hotplug_fd >= 0)
		err = watch(session, hotplug_fd, WAKEUP_HOTPLUG);
	session->stream = (struct stream){
		session->files,		 &session->sink,
		&session->side.programs, session->tables,
		session->opts.max_stack, .clock_offset = session->side.calibration.clock_offset
	};
	err = err ?: stream_init(&session->stream, rings_count(session->side.rings));
	if (err)
		return log_errno(&session->log.log, err, "cannot set up the event loop");
	return rings_connect(session->side.rings, session->epoll_fd, stream_take, &session->stream);
}

static void name_targets(struct bidcollect_session *session)
{
	struct bidcollect_control *control = &session->side.programs.skel->bss->control;
	const struct targets *targets = &session->side.targets;

	if (!targets_nr_tasks(targets)) {
		control->own_pids[0] = getpid();
		control->own_pids[1] = keeper_pid(files_keeper(session->files));
	} else if (targets->from_exec) {
		control->follow_on_exec = targets_task(targets, 0)->number;
	} else {
		for (size_t i = 0; i < targets_nr_tasks(targets); i++)
			programs_follow(&session->side.programs, targets_task(targets, i)->number);
	}
}

static void listen_for_symbols(struct bidcollect_session *session)
{
	capture_libbpf_log(&session->log.log);

	ksymbol_feed_close(take_ptr(session->ksymbols));
	if (session->opts.flags & BIDCOLLECT_NO_BPF_NAMES)
		return;
	session->ksymbols = ksymbol_feed_open();
	if (!session->ksymbols)
		log_warn(&session->log.log, "BPF programs loaded from now on will have no names");
}

static int open_parts(struct bidcollect_session *session)
{
	const struct logger *log = &session->log.log;
	capture_libbpf_log(log);
	const struct bidcollect_opts *opts = &session->opts;
	struct files_opts files = { opts->cache_dir, opts->cache_budget,
				    opts->id_source != BIDCOLLECT_ID_SOURCE_KERNEL, log };
	struct kernel_side *side = &session->side;
	int err = kernel_side_plan(side, opts, log);

	/* The keeper is forked before there are threads and BPF mappings for it to inherit. */
	err = err ?: files_open(&session->files, &files);
	err = err ?: sink_open(&session->sink, opts, &side->events, session->files, log);
	err = err ?: kernel_side_load(side, opts, log);
	if (err)
		return err;
	if (!side->calibration.text_start)
		log_warn(
			log,
			"kernel frames will have no names: kernel.kptr_restrict hides their addresses");
	if (opts_unwind(opts))
		err = tables_open(&session->tables, session->files,
				  bpf_map__fd(side->programs.skel->maps.tables),
				  opts->unwind_budget, log);
	name_targets(session);
	/* The hooks go first, so that a task that inherits an event is also followed. */
	err = err ?: programs_attach_hooks(&side->programs);
	err = err   ?:
		      attachments_open(&session->attachments, &side->programs, &side->events,
				       &side->targets);
	err = err ?: open_loop(session);
	if (!err)
		listen_for_symbols(session);
	return err;
}

DEFINE_AUTO(struct bidcollect_session, bidcollect_session_close)

int bidcollect_session_open(const struct bidcollect_opts *opts, struct bidcollect_session **out)
{
	auto_ptr(bidcollect_session_close) struct bidcollect_session *session =
		calloc(1, sizeof(*session));
	int err;

	*out = NULL;
	if (!session)
		return -ENOMEM;
	session->epoll_fd = session->timer_fd = -1;
	err = opts_import(&session->opts, &session->log, opts) ?: open_parts(session);
	if (!err)
		*out = take_ptr(session);
	return err;
}

/* The writer explains its own failures. Any other is for want of memory. */
static int note_failure(struct bidcollect_session *session, int err)
{
	if (err && !session->err) {
		session->err = err;
		if (err == -ENOMEM)
			log_errno(&session->log.log, err, "cannot go on recording");
	}
	return session->err;
}

static int list_running(struct bidcollect_session *session)
{
	capture_libbpf_log(&session->log.log);
	struct bpf_link *link =
		bpf_program__attach_iter(session->side.programs.skel->progs.list_running, NULL);
	auto_close int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -errno;
	int err = fd < 0 ? fd : stream_take_listing(&session->stream, fd);

	bpf_link__destroy(link);
	return err ? log_errno(&session->log.log, err, "cannot list the running programs") : 0;
}

static struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NSEC_PER_SEC), (long)(ns % NSEC_PER_SEC) };
}

static void begin_sampling_if_due(struct bidcollect_session *session)
{
	if (!session->sampling_from || now_ns() < session->sampling_from)
		return;
	session->sampling_from = 0;
	programs_start_sampling(&session->side.programs);
}

int bidcollect_session_start(struct bidcollect_session *session)
{
	uint64_t delay = min_u64(session->opts.delay_ms, UINT32_MAX) * NSEC_PER_MSEC;
	/* One of the ticks falls on the end of the delay. */
	struct itimerspec ticks = { to_timespec(TICK_NS), to_timespec(delay % TICK_NS ?: TICK_NS) };
	int err;

	if (session->state != SESSION_OPEN)
		return log_fail(&session->log.log, -EINVAL, "the session has been started before");
	err = session->opts.flags & BIDCOLLECT_ALL_MAPPINGS ? list_running(session) : 0;
	err = err ?: sink_start(&session->sink, &session->side.calibration);
	session->state = err ? SESSION_STOPPED : SESSION_RUNNING;
	if (err)
		return note_failure(session, err);
	session->sampling_from = now_ns() + delay;
	timerfd_settime(session->timer_fd, 0, &ticks, NULL);
	begin_sampling_if_due(session);
	return 0;
}

static int gather(struct bidcollect_session *session)
{
	int err = rings_drain(session->side.rings);

	if (!err && session->ksymbols)
		err = ksymbol_feed_read(session->ksymbols, stream_take_symbol, &session->stream);
	stream_update(&session->stream);
	return err;
}

static int tick(struct bidcollect_session *session, uint64_t now)
{
	uint64_t expirations;

	if (read(session->timer_fd, &expirations, sizeof(expirations)) < 0)
		return 0;
	begin_sampling_if_due(session);
	session->done |= targets_gone(&session->side.targets);
	if (files_want_sightings(session->files))
		session->side.programs.skel->bss->control.epoch++;
	if (now < session->next_checkpoint)
		return 0;
	session->next_checkpoint = now + CHECKPOINT_NS;
	sink_sync_clock(&session->sink, &session->side.calibration);
	view_trim(&session->sink.view);
	cgroup_names_trim(&session->sink.cgroups);
	files_trim(session->files);
	return output_checkpoint(&session->sink.output);
}

static int work(struct bidcollect_session *session, unsigned int wakeups)
{
	uint64_t now = now_ns();
	int err = gather(session);

	err = err ?: stream_flush(&session->stream, now - SETTLE_NS);
	if (wakeups & 1 << WAKEUP_HOTPLUG && attachments_handle_hotplug(session->attachments))
		listen_for_symbols(session);
	if (!err && wakeups & 1 << WAKEUP_TICK)
		err = tick(session, now);
	if (session->opts.max_size && sink_size(&session->sink) >= session->opts.max_size &&
	    !session->done) {
		log_info(&session->log.log, "the output has reached its size limit");
		session->done = true;
	}
	return err;
}

int bidcollect_session_poll(struct bidcollect_session *session, int timeout_ms)
{
	struct epoll_event events[64];
	unsigned int wakeups = 0;
	int count;

	if (session->state != SESSION_RUNNING)
		return log_fail(&session->log.log, -EINVAL, "the session is not running");
	if (session->err || session->done)
		return session->err ?: BIDCOLLECT_DONE;
	count = epoll_wait(session->epoll_fd, events, ARRAY_SIZE(events), timeout_ms);
	if (count < 0)
		return errno == EINTR ?
			       0 :
			       log_errno(&session->log.log, -errno, "cannot wait for records");
	for (int i = 0; i < count; i++)
		wakeups |= 1 << events[i].data.u32;
	if (note_failure(session, work(session, wakeups)) || session->done)
		programs_stop_sampling(&session->side.programs);
	return session->err ?: session->done ? BIDCOLLECT_DONE : 0;
}

int bidcollect_session_fd(const struct bidcollect_session *session)
{
	return session->epoll_fd;
}

static void await_keeper(struct bidcollect_session *session)
{
	struct pollfd keeper = { .fd = keeper_fd(files_keeper(session->files)), .events = POLLIN };

	while (stream_update(&session->stream) || files_expect_ids(session->files))
		poll(&keeper, 1, SETTLE_NS / NSEC_PER_MSEC);
}

int bidcollect_session_stop(struct bidcollect_session *session)
{
	struct programs *programs = &session->side.programs;

	if (session->state != SESSION_RUNNING)
		return session->err;
	session->state = SESSION_STOPPED;
	programs_stop_sampling(programs);
	session->recursion_misses = programs_recursion_misses(programs);
	programs_detach_hooks(programs);
	if (!session->err && !note_failure(session, gather(session))) {
		await_keeper(session);
		note_failure(session, stream_end(&session->stream));
	}
	note_failure(session, output_finish(&session->sink.output));
	attachments_close(take_ptr(session->attachments));
	keeper_finish(files_keeper(session->files));
	files_update(session->files);
	return session->err;
}

void bidcollect_session_close(struct bidcollect_session *session)
{
	if (!session)
		return;
	bidcollect_session_stop(session);
	attachments_close(session->attachments);
	ksymbol_feed_close(session->ksymbols);
	stream_release(&session->stream);
	sink_release(&session->sink);
	tables_close(session->tables);
	files_close(session->files);
	kernel_side_release(&session->side);
	close_fd(&session->epoll_fd);
	close_fd(&session->timer_fd);
	free(session);
}

int bidcollect_session_stats(const struct bidcollect_session *session, struct bidcollect_stats *out)
{
	const uint64_t *ids = files_ledger(session->files)->counts;
	struct bidcollect_stats stats = {
		.sz = out->sz,
		.samples_kept = sink_samples_kept(&session->sink),
		.recursion_misses = session->recursion_misses,
		.bytes_written = sink_size(&session->sink),
		.ids_from_kernel = ids[ID_FROM_KERNEL],
		.ids_from_loader = ids[ID_FROM_LOADER],
		.ids_missing = ids[ID_MISSING],
		.complete_stacks = session->stream.stack_ends[BIDCOLLECT_STACK_ROOT],
		.stacks_by_loader = session->stream.nr_walks,
		.unwind_table_bytes = session->tables ? tables_bytes(session->tables) : 0,
	};

	if (out->sz < sizeof(out->sz))
		return -EINVAL;
	for (size_t end = BIDCOLLECT_STACK_ROOT; end < NR_STACK_ENDS; end++)
		stats.user_stacks += session->stream.stack_ends[end];
	programs_count(&session->side.programs, &stats);
	/* What did not fit into the output is lost too. */
	if (session->err)
		stats.samples_lost = stats.samples_taken - stats.samples_kept;
	memset(out, 0, stats.sz);
	memcpy(out, &stats, min_u64(stats.sz, sizeof(stats)));
	return 0;
}

int bidcollect_session_binaries(const struct bidcollect_session *session, bidcollect_binary_fn *fn,
				void *ctx)
{
	return ledger_list(files_ledger(session->files), fn, ctx);
}

int bidcollect_session_cut_stacks(const struct bidcollect_session *session, bidcollect_count_fn *fn,
				  void *ctx)
{
	static const char *const reasons[NR_STACK_ENDS] = {
		[BIDCOLLECT_STACK_NO_INFO] = "no unwind information",
		[BIDCOLLECT_STACK_UNSUPPORTED] = "an unsupported unwind rule",
		[BIDCOLLECT_STACK_LOST_REGISTER] = "a register that was not kept",
		[BIDCOLLECT_STACK_UNREADABLE] = "unreadable stack memory",
		[BIDCOLLECT_STACK_BAD_FRAME] = "an impossible frame",
		[BIDCOLLECT_STACK_NOT_CODE] = "an address outside any code",
		[BIDCOLLECT_STACK_TOO_DEEP] = "the depth limit",
		[BIDCOLLECT_STACK_TABLE_LATE] = "a table that came too late",
		[BIDCOLLECT_STACK_NO_TABLE] = "a table that was not to be had",
	};
	int result = 0;

	for (size_t end = 0; end < NR_STACK_ENDS && !result; end++) {
		if (reasons[end] && session->stream.stack_ends[end])
			result = fn(ctx, reasons[end], session->stream.stack_ends[end]);
	}
	return result;
}
