/* SPDX-License-Identifier: BSD-3-Clause */
/* The birth and the end of the keeper's helper process. */
#pragma once

#include "collect/keeper.h"

struct keeper_child {
	pid_t pid;
	/* Negative when there is no process. */
	int pidfd;
};

/* Returns our end of the socket, or a negative errno. */
int keeper_spawn(struct keeper_child *child, const struct keeper_opts *opts);
/* Kills the helper, and sees to it that it is reaped, however long it takes to die. */
void keeper_kill(struct keeper_child *child);
