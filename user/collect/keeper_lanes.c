// SPDX-License-Identifier: BSD-3-Clause
#include "collect/keeper_lanes.h"

#include <errno.h>

#include "base/clock.h"
#include "base/io.h"

#define LANE_WIDTH 4
#define LANE_MAX_WIDTH 64
#define WIDEN_AFTER_MS 10
/* A queue of first steps that has stood still for this long holds the others back no more. */
#define YIELD_MS 50
#define MAX_THREADS 512
#define STACK_SIZE (1 << 20)

struct lane {
	struct lane *next;
	uint64_t key;
	bool opens;
	int done_fd;
	struct job *head;
	struct job **tail;
	unsigned int running;
	uint64_t last_start_ns;
};

static uint64_t lane_key(const struct job *job)
{
	/* The table of a file that is gone may come from its copy. */
	uint64_t size = job->state == JOB_NEEDS_TABLE ? job->request.inode.size : job->size;
	/* 0 for under 1 MiB, and one more for each factor of 8. */
	uint64_t class = 0;

	for (size >>= 20; size; size >>= 3)
		class += 1;
	return (class << 16 | job->state << 8 | job->request.kind) << 32 | job->request.inode.dev;
}

int lanes_add(struct lanes *lanes, struct job *job)
{
	uint64_t key = lane_key(job);
	struct lane *lane = lanes->first;

	while (lane && lane->key != key)
		lane = lane->next;
	if (!lane) {
		lane = malloc(sizeof(*lane));
		if (!lane)
			return -ENOMEM;
		*lane = (struct lane){
			.next = lanes->first,
			.key = key,
			.opens = job->state == JOB_NEW,
			.done_fd = lanes->done_fd,
			.tail = &lane->head,
		};
		lanes->first = lane;
	}
	job->lane = lane;
	job->next = NULL;
	*lane->tail = job;
	lane->tail = &job->next;
	lanes->used_fds += job_held_fds(job);
	return 0;
}

static void report_step(struct job *job)
{
	write_all(job->lane->done_fd, &job, sizeof(struct job *));
}

static void *run_step(void *job)
{
	job_step(job);
	report_step(job);
	return NULL;
}

static int start_thread(struct job *job)
{
	pthread_attr_t attr;
	pthread_t thread;
	int err;

	pthread_attr_init(&attr);
	pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attr, STACK_SIZE);
	err = pthread_create(&thread, &attr, run_step, job);
	pthread_attr_destroy(&attr);
	return -err;
}

static bool start_head(struct lanes *lanes, struct lane *lane)
{
	struct job *job = lane->head, *next = job->next;
	unsigned int held = job_held_fds(job);
	int err = start_thread(job);

	/* The threads that we have may be all that we are allowed. */
	if (err && lanes->running)
		return false;
	if (err) {
		job_abort(job, err);
		report_step(job);
	}
	lane->head = next;
	if (!next)
		lane->tail = &lane->head;
	lane->running++;
	lane->last_start_ns = now_ns();
	lanes->running++;
	lanes->used_fds += JOB_STEP_FDS - held;
	return true;
}

static unsigned int max_width(const struct lanes *lanes)
{
	return min_u64(lanes->max_fds / JOB_STEP_FDS / 3 ?: 1, LANE_MAX_WIDTH);
}

static bool has_resources(const struct lanes *lanes, const struct lane *lane)
{
	/* A first step leaves room for a later one, for only those give descriptors back. */
	unsigned int needed = lane->head->state == JOB_NEW ?
				      2 * JOB_STEP_FDS :
				      JOB_STEP_FDS - job_held_fds(lane->head);

	return lane->running < max_width(lanes) && lanes->running < MAX_THREADS &&
	       lanes->used_fds + lanes->unsent_fds + needed <= lanes->max_fds;
}

/* Returns whether the lane will widen if nothing happens for a while. */
static bool run_lane(struct lanes *lanes, struct lane *lane)
{
	while (lane->head && has_resources(lanes, lane)) {
		if (!lane->opens && lane->running >= LANE_WIDTH &&
		    now_ns() - lane->last_start_ns < WIDEN_AFTER_MS * NSEC_PER_MSEC)
			return true;
		if (!start_head(lanes, lane))
			break;
	}
	return false;
}

/* Starts first steps, whose files may be about to vanish. Returns whether more start soon. */
static bool run_opening_lanes(struct lanes *lanes)
{
	bool busy = false;

	for (struct lane *lane = lanes->first; lane; lane = lane->next) {
		if (!lane->opens)
			continue;
		run_lane(lanes, lane);
		busy |= lane->head && lane->running >= max_width(lanes) &&
			now_ns() - lane->last_start_ns < YIELD_MS * NSEC_PER_MSEC;
	}
	return busy;
}

int lanes_run(struct lanes *lanes, unsigned int unsent_fds)
{
	bool will_widen = false;

	lanes->unsent_fds = unsent_fds;
	if (run_opening_lanes(lanes))
		return WIDEN_AFTER_MS;
	for (struct lane **link = &lanes->first, *lane; (lane = *link);) {
		will_widen |= run_lane(lanes, lane);
		if (lane->head || lane->running) {
			link = &lane->next;
		} else {
			*link = lane->next;
			free(lane);
		}
	}
	return will_widen ? WIDEN_AFTER_MS : -1;
}

void lanes_step_ended(struct lanes *lanes, struct job *job)
{
	job->lane->running--;
	lanes->running--;
	lanes->used_fds -= JOB_STEP_FDS;
}

bool lanes_park(struct lanes *lanes, const struct job *job)
{
	unsigned int held = job_held_fds(job);

	if (lanes->parked_fds + held > (lanes->max_fds - LANES_MIN_FDS) / 2)
		return false;
	lanes->parked_fds += held;
	lanes->used_fds += held;
	return true;
}

void lanes_unpark(struct lanes *lanes, const struct job *job)
{
	lanes->parked_fds -= job_held_fds(job);
	lanes->used_fds -= job_held_fds(job);
}
