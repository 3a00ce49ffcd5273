// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "user_stack.h"

/* Two words, as a frame pointer finds them. */
#define FRAME_RECORD_MAX 16

/* Makes the window hold @len bytes at @address. */
static __always_inline bool load_window(struct user_stack *stack, u64 address, u64 len)
{
	u64 page_size = 1ULL << settings.page_shift;
	u64 size;

	if (address >= stack->window_start &&
	    address - stack->window_start + len <= stack->window_size)
		return true;
	/* The next page may not exist, and that would fail the whole read. */
	size = page_size - (address & (page_size - 1));
	size = at_most(size < len ? len : size, STACK_WINDOW - FRAME_RECORD_MAX);
	stack->window_size = 0;
	if (bpf_probe_read_user(stack->window, size, (void *)address))
		return false;
	stack->window_start = address;
	stack->window_size = size;
	return true;
}

__noinline int follow_frame_pointer(struct user_stack *stack)
{
	const void *frame;
	u64 fp, word;

	if (!stack || (stack->compat && !COMPAT_HAS_FRAME_CHAIN))
		return false;
	fp = stack->fp;
	word = stack->compat ? sizeof(u32) : sizeof(u64);
	if (!fp || fp & (word - 1) || fp >> 63 || !load_window(stack, fp, 2 * word))
		return false;
	frame = stack->window + at_most(fp - stack->window_start, STACK_WINDOW - FRAME_RECORD_MAX);
	if (stack->compat) {
		stack->fp = ((const u32 *)frame)[0];
		stack->ip = ((const u32 *)frame)[1];
	} else {
		stack->fp = ((const u64 *)frame)[0];
		stack->ip = strip_return_address(((const u64 *)frame)[1]);
	}
	return stack->ip && stack->fp != fp;
}
