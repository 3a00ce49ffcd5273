// SPDX-License-Identifier: BSD-3-Clause
/* The vdso and the signal frame are the kernel's, so this runs on each. */
#include "support/cache_lab.h"
#include "support/stepper.h"

static void unwinds_at_every_instruction(void **state)
{
	struct stepper_tally tally = stepper_check(NULL, STEP_FROM_SIGSTOP);

	assert_true(tally.vdso_frames);
	assert_true(tally.kinds[BIDCOLLECT_RULE_SIGNAL]);
	assert_true(tally.kinds[BIDCOLLECT_RULE_CLONE]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unwinds_at_every_instruction),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
