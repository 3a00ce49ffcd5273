/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns the addresses of one recording into the locations of a profile. */
#pragma once

#include "export/names.h"
#include "perfdata/replay.h"

/* Zeroed but for the first three fields to start with. */
struct places {
	struct names *names;
	const char *recording; /* its path */
	bool is_local; /* it was made on this host */

	/* A symbol of the kernel and its address, from which KASLR can be undone. */
	const char *anchor;
	uint64_t anchor_address;
	struct pool known;
};

void places_release(struct places *places);
/* Takes any step of the replay. */
void places_follow(struct places *places, const struct perfdata_step *step);
/* The catalog must hold the whole recording already. Returns NULL if a pool has failed. */
const struct profile_location *places_locate(struct places *places, uint32_t pid,
					     const struct perfdata_frame *frame);
