/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Decides which jobs run. Jobs queue in lanes by file system, step and size, so that a hung mount
 * or a large copy holds up only its like. A lane that stands still widens, so that it hardly holds
 * up even those. Opening comes before all else. All within the limit on descriptors.
 */
#pragma once

#include "collect/keeper_job.h"

#define LANES_MIN_FDS (2 * JOB_STEP_FDS)

struct lanes {
	struct lane *first;
	/* A step that has ended writes the address of its job to this pipe. */
	int done_fd;
	/* At least LANES_MIN_FDS. */
	unsigned int max_fds;
	unsigned int used_fds;
	unsigned int parked_fds;
	unsigned int unsent_fds;
	unsigned int running;
};

/* Queues the next step of @job. */
int lanes_add(struct lanes *lanes, struct job *job);
/*
 * Starts what may start. @unsent_fds are those of tables that the caller has not yet taken.
 * Returns the milliseconds until it should be called again, or -1.
 */
int lanes_run(struct lanes *lanes, unsigned int unsent_fds);
/* For a job that came out of the pipe. */
void lanes_step_ended(struct lanes *lanes, struct job *job);
/* Accounts for a job that waits outside the lanes. Refuses if too many descriptors are in use. */
bool lanes_park(struct lanes *lanes, const struct job *job);
void lanes_unpark(struct lanes *lanes, const struct job *job);
