/* SPDX-License-Identifier: BSD-3-Clause */
/* The main thread of the keeper's helper process. It touches no file, so it always responds. */
#pragma once

#include "collect/keeper.h"

/* Serves @socket until it closes or the pidfd @parent ends. The process must then exit. */
int keeper_helper_run(int socket, int parent, const struct keeper_opts *opts);
