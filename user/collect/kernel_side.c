// SPDX-License-Identifier: BSD-3-Clause
#include "collect/kernel_side.h"

#include <errno.h>

int kernel_side_plan(struct kernel_side *side, const struct bidcollect_opts *opts,
		     const struct logger *log)
{
	int err = features_probe(&side->features, log);

	err = err ?: features_plan_hooks(&side->features, opts, &side->hooks, log);
	err = err ?: events_parse(&side->events, opts, log);
	return err ?: targets_open(&side->targets, opts, &side->events, log);
}

int kernel_side_load(struct kernel_side *side, const struct bidcollect_opts *opts,
		     const struct logger *log)
{
	struct programs_plan plan = { opts, &side->features, side->hooks, &side->events,
				      .targets = &side->targets };
	bool want_reader = opts->id_source != BIDCOLLECT_ID_SOURCE_LOADER;
	int err = rings_create(&side->rings, opts->ring_size, log);

	plan.rings = side->rings;
	err = err ?: programs_load(&side->programs, &plan, log);
	err = err ?: calibrate(&side->programs, want_reader, &side->calibration);
	if (err || !want_reader || side->calibration.reader != READER_UNUSABLE)
		return err;
	if (opts->id_source == BIDCOLLECT_ID_SOURCE_KERNEL)
		return log_fail(log, -EOPNOTSUPP,
				"the BPF id reader fails its test on this kernel");
	log_warn(log,
		 "the BPF id reader fails its test on this kernel, so the loader reads all ids");
	return 0;
}

void kernel_side_release(struct kernel_side *side)
{
	programs_release(&side->programs);
	rings_free(side->rings);
	targets_release(&side->targets);
	events_release(&side->events);
}
