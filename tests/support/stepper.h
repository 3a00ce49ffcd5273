/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Single-steps a child until it exits, and unwinds it before every instruction. Each walk must
 * reach the root, through exactly the calls and signals that the stepper has seen begin and not
 * end.
 */
#pragma once

#include <bidcollect/unwind.h>

struct stepper_tally {
	unsigned long walks;
	/* How often each kind of rule was used. */
	unsigned long kinds[BIDCOLLECT_RULE_UNSUPPORTED + 1];
	unsigned long vdso_frames;
};

enum stepper_start {
	STEP_FROM_EXEC,
	STEP_FROM_SIGSTOP,
};

/* Steps the program at @path, or if that is NULL, stack_workload() in a fork. */
struct stepper_tally stepper_check(const char *path, enum stepper_start start);
