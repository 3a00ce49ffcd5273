// SPDX-License-Identifier: BSD-3-Clause
#include "collect/keeper_helper.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "collect/keeper_lanes.h"
#include "collect/keeper_wire.h"

/* The standard ones, the socket, epoll, the parent, the pipe's ends, the cache and its tables. */
#define OWN_FDS 10
#define MAX_FDS 8192
#define PERF_MAP_BUDGET (1ULL << 30)

struct helper {
	struct job_context context;
	struct wire wire;
	struct lanes lanes;
	/* The addresses of these two are their epoll data. That of a parked job is the job. */
	int parent;
	int ended_steps;
	/* Jobs that wait for their process to end. */
	struct job *parked;
	bool finishing;
};

static int watch(struct helper *helper, int fd, void *data)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = data };

	return epoll_ctl(helper->wire.epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static int reply_id(struct helper *helper, const struct job *job)
{
	struct keeper_reply reply = {
		.cookie = job->request.cookie,
		.stage = KEEPER_STAGE_ID,
		.id_status = job->id_status,
		.id = job->id_status == KEEPER_ID_FOUND ? job->id : (struct build_id){},
		.err = job->id_status == KEEPER_ID_ERROR ? job->err : 0,
	};

	return wire_send(&helper->wire, &reply, sizeof(reply));
}

static int reply_table(struct helper *helper, struct job *job)
{
	struct keeper_reply reply = {
		.cookie = job->request.cookie,
		.stage = KEEPER_STAGE_TABLE,
		.table = job->table,
		.err = job->table.status == KEEPER_TABLE_ERROR ? job->table_err : 0,
	};

	return wire_send_with(&helper->wire, &reply, sizeof(reply), take_fd(&job->table.fd));
}

/* Sends what the step that has ended has found. */
static int report(struct helper *helper, struct job *job)
{
	int err = 0;

	if (keeper_replies_with_id(job->request.kind) && !job->id_sent) {
		job->id_sent = true;
		err = reply_id(helper, job);
	}
	if (!err && job->request.want_table && job->state != JOB_NEEDS_TABLE && !job->table_sent) {
		job->table_sent = true;
		err = reply_table(helper, job);
	}
	return err;
}

static int retire(struct helper *helper, struct job *job)
{
	struct keeper_reply reply = {
		.cookie = job->request.cookie,
		.stage = KEEPER_STAGE_DONE,
		.outcome = job->outcome,
		.err = job->outcome == KEEPER_ERROR ? job->err : 0,
	};

	free(job);
	return wire_send(&helper->wire, &reply, sizeof(reply));
}

static int park(struct helper *helper, struct job *job)
{
	if (!lanes_park(&helper->lanes, job)) {
		/* What the process has written so far is better than nothing. */
		return lanes_add(&helper->lanes, job);
	}
	job->next = helper->parked;
	helper->parked = job;
	return watch(helper, job->wait_fd, job);
}

static int unpark(struct helper *helper, struct job *job)
{
	struct job **link = &helper->parked;

	while (*link != job)
		link = &(*link)->next;
	*link = job->next;
	epoll_ctl(helper->wire.epoll, EPOLL_CTL_DEL, job->wait_fd, NULL);
	lanes_unpark(&helper->lanes, job);
	return lanes_add(&helper->lanes, job);
}

static int advance(struct helper *helper, struct job *job)
{
	int err = report(helper, job);

	lanes_step_ended(&helper->lanes, job);
	if (err)
		return err;
	if (job->state == JOB_DONE)
		return retire(helper, job);
	if (job->wait_fd >= 0 && !helper->finishing)
		return park(helper, job);
	return lanes_add(&helper->lanes, job);
}

static int take_ended_steps(struct helper *helper)
{
	struct job *jobs[64];
	ssize_t len = read(helper->ended_steps, jobs, sizeof(jobs));
	int err = len < 0 ? -errno : 0;

	for (size_t i = 0; !err && i < len / sizeof(struct job *); i++)
		err = advance(helper, jobs[i]);
	return err;
}

static int take_request(struct helper *helper, struct wire_request *packet)
{
	struct job *job;
	int err = 0;

	if (packet->finish) {
		helper->finishing = true;
		while (!err && helper->parked)
			err = unpark(helper, helper->parked);
		return err;
	}
	packet->request.path = packet->path;
	job = job_new(&helper->context, &packet->request);
	return job ? lanes_add(&helper->lanes, job) : -ENOMEM;
}

static int serve_socket(struct helper *helper)
{
	struct wire_request packet;
	int ret;

	wire_flush(&helper->wire);
	while ((ret = wire_receive(&helper->wire, &packet, sizeof(packet))) > 0) {
		ret = take_request(helper, &packet);
		if (ret)
			break;
	}
	return ret;
}

static int serve(struct helper *helper)
{
	int err = 0;

	while (!err) {
		/* One at a time, for handling one event may free the job behind another. */
		struct epoll_event event;
		int timeout = lanes_run(&helper->lanes, helper->wire.backlog_fds);

		if (epoll_wait(helper->wire.epoll, &event, 1, timeout) <= 0)
			continue;
		if (!event.data.ptr)
			err = serve_socket(helper);
		else if (event.data.ptr == &helper->parent)
			err = -EPIPE;
		else if (event.data.ptr == &helper->ended_steps)
			err = take_ended_steps(helper);
		else
			err = unpark(helper, event.data.ptr);
	}
	return err == -EPIPE ? 0 : err;
}

static unsigned int spare_fds(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	return max_u64(min_u64(limit.rlim_cur, MAX_FDS), OWN_FDS + LANES_MIN_FDS) - OWN_FDS;
}

static bool proc_is_ours(void)
{
	char pid[16] = {};

	return readlink("/proc/self", pid, sizeof(pid) - 1) > 0 &&
	       strtol(pid, NULL, 10) == getpid();
}

int keeper_helper_run(int socket, int parent, const struct keeper_opts *opts)
{
	/* Never freed: stuck threads use it for as long as the process lives. */
	struct helper *helper = calloc(1, sizeof(*helper));
	int steps[2], err;

	if (!helper || pipe2(steps, O_CLOEXEC))
		return -errno;
	helper->context.cache_dir = opts->cache_dir;
	helper->context.budget = opts->max_size ?: opts->budget ?: KEEPER_DEFAULT_BUDGET;
	helper->context.capped = opts->max_size;
	helper->context.cap.kept_stem = opts->kept_stem;
	helper->context.perf_map_quota.limit = PERF_MAP_BUDGET;
	helper->context.proc_is_ours = proc_is_ours();
	pthread_mutex_init(&helper->context.store_lock, NULL);
	helper->lanes = (struct lanes){ .done_fd = steps[1], .max_fds = spare_fds() };
	helper->parent = parent;
	helper->ended_steps = steps[0];

	err = wire_open(&helper->wire, socket) ?: siphash_random_key(&helper->context.table_key);
	if (!err)
		err = watch(helper, parent, &helper->parent);
	if (!err)
		err = watch(helper, steps[0], &helper->ended_steps);
	return err ?: serve(helper);
}
