/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Walking a user stack, and finding the mapping of each frame on the way. */
#pragma once

#include "ranges.h"

/* One read of user memory costs much the same for this as for one frame. */
#define STACK_WINDOW 1024

struct user_stack {
	u32 count;
	u32 max_count;
	bool ring_full; /* a mapping could not be announced, so the sample must not be sent */
	bool compat;
	u64 ip; /* of the frame to add next */
	u64 fp;
	u64 window_start;
	u64 window_size;
	u8 window[STACK_WINDOW];
	u64 frames[BIDCOLLECT_MAX_FRAMES];
	u16 slots[BIDCOLLECT_MAX_FRAMES];
};

/* Moves to the caller's frame. False if there is none to be found. */
int follow_frame_pointer(struct user_stack *stack);

struct walk {
	struct user_stack *stack;
	struct process_ranges *known;
	struct workspace *ws;
};

static inline long add_frame(u32 step, struct walk *walk)
{
	struct user_stack *stack = walk->stack;
	int slot = find_slot(walk->known, walk->ws, stack->ip);
	u64 index;

	if (slot < 0) {
		stack->ring_full = slot == SLOT_RING_FULL;
		return LOOP_STOP;
	}
	index = at_most(stack->count++, BIDCOLLECT_MAX_FRAMES - 1);
	stack->frames[index] = stack->ip;
	stack->slots[index] = slot;
	return stack->count < stack->max_count && follow_frame_pointer(stack) ? LOOP_NEXT :
										LOOP_STOP;
}

/* Adds up to @max_frames frames, from @ws->regs outwards. It ends at one that is not in code. */
static __always_inline void walk_user_stack(struct user_stack *stack, struct process_ranges *known,
					    struct workspace *ws, u32 max_frames)
{
	struct walk walk = { .stack = stack, .known = known, .ws = ws };

	stack->max_count = max_frames;
	stack->compat = regs_compat(&ws->regs);
	stack->ip = regs_ip(&ws->regs);
	stack->fp = stack->compat ? (u32)regs_fp(&ws->regs) : regs_fp(&ws->regs);
	stack->window_size = 0;
	bpf_loop(BIDCOLLECT_MAX_FRAMES, add_frame, &walk, 0);
}
