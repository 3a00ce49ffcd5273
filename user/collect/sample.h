/* SPDX-License-Identifier: BSD-3-Clause */
/* A sample record, with its variable part laid out. */
#pragma once

#include "base/util.h"
#include "collect/mapping.h"

struct sample {
	const struct bidcollect_sample_record *record;
	const uint64_t *kernel_frames;
	const uint64_t *user_frames;
	const uint16_t *slots;
	const void *raw;
	struct mapping *mappings; /* of its CPU, by slot */
};

static inline struct sample sample_of(const struct bidcollect_sample_record *record)
{
	struct sample sample = { record, .kernel_frames = bidcollect_record_tail(&record->head) };

	sample.user_frames = sample.kernel_frames + record->nr_kernel;
	sample.slots = (const uint16_t *)(sample.user_frames + record->nr_user);
	sample.raw = (const char *)sample.slots + align_up(record->nr_user * sizeof(uint16_t), 8);
	return sample;
}
