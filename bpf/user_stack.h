/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Walking a user stack, and finding the mapping of each frame on the way. */
#pragma once

#include "ranges.h"
#include "rules.h"
#include "stack_window.h"

struct user_stack {
	u32 lane;
	u32 count;
	u32 max_count;
	u32 end; /* enum bidcollect_stack_end */
	bool ring_full; /* a mapping could not be announced, so the sample must not be sent */
	bool compat;
	bool table_missing; /* the loader could go on from @state */
	struct bidcollect_unwind_state state; /* of the frame to add next */
	struct stack_window window;
	u64 frames[BIDCOLLECT_MAX_FRAMES];
	u16 slots[BIDCOLLECT_MAX_FRAMES];
};

/* Both move to the caller's frame, and return false if there is none to be found. */
int follow_frame_pointer(struct user_stack *stack);
/* The frame's mapping is the one that @known last found. */
int follow_table(struct user_stack *stack, struct process_ranges *known);

struct walk {
	struct user_stack *stack;
	struct process_ranges *known;
	struct workspace *ws;
};

static inline long add_frame(u32 step, struct walk *walk)
{
	struct user_stack *stack = walk->stack;
	u64 ip = stack->state.regs[BIDCOLLECT_UNWIND_IP];
	int slot = find_slot(walk->known, walk->ws, ip);
	u64 index;

	if (slot < 0) {
		stack->ring_full = slot == SLOT_RING_FULL;
		stack->end = BIDCOLLECT_STACK_NOT_CODE;
		return LOOP_STOP;
	}
	index = at_most(stack->count++, BIDCOLLECT_MAX_FRAMES - 1);
	stack->frames[index] = ip;
	stack->slots[index] = slot;
	if (settings.unwind && !stack->compat)
		return follow_table(stack, walk->known) ? LOOP_NEXT : LOOP_STOP;
	return follow_frame_pointer(stack) ? LOOP_NEXT : LOOP_STOP;
}

/* Adds up to @max_frames frames, from @ws->regs outwards. It ends at one that is not in code. */
static __always_inline void walk_user_stack(struct user_stack *stack, struct process_ranges *known,
					    struct workspace *ws, u32 max_frames)
{
	struct walk walk = { .stack = stack, .known = known, .ws = ws };

	stack->max_count = max_frames;
	stack->compat = regs_compat(&ws->regs);
	stack->window.size = 0;
	regs_for_unwinding(stack->state.regs, &ws->regs);
	bidcollect_unwind_begin(&stack->state);
	bpf_loop(BIDCOLLECT_MAX_FRAMES, add_frame, &walk, 0);
}
