// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "user_stack.h"

static __always_inline int end_walk(struct user_stack *stack, enum bidcollect_stack_end end)
{
	stack->end = end;
	return false;
}

static __always_inline int go_on(struct user_stack *stack)
{
	return stack->count < stack->max_count || end_walk(stack, BIDCOLLECT_STACK_TOO_DEEP);
}

__noinline int follow_frame_pointer(struct user_stack *stack)
{
	u64 fp, word, *regs;
	const void *frame;

	if (!stack || !go_on(stack))
		return false;
	regs = stack->state.regs;
	fp = stack->compat ? (u32)regs[BIDCOLLECT_UNWIND_FP] : regs[BIDCOLLECT_UNWIND_FP];
	word = stack->compat ? sizeof(u32) : sizeof(u64);
	if (!fp && stack->count > 1)
		return end_walk(stack, BIDCOLLECT_STACK_ROOT);
	if (!fp || fp & (word - 1) || (stack->compat && !COMPAT_HAS_FRAME_CHAIN))
		return end_walk(stack, BIDCOLLECT_STACK_NO_INFO);
	frame = stack_bytes(&stack->window, fp, 2 * word);
	if (!frame)
		return end_walk(stack, BIDCOLLECT_STACK_NO_INFO);
	if (stack->compat) {
		regs[BIDCOLLECT_UNWIND_FP] = ((const u32 *)frame)[0];
		regs[BIDCOLLECT_UNWIND_IP] = ((const u32 *)frame)[1];
	} else {
		regs[BIDCOLLECT_UNWIND_FP] = ((const u64 *)frame)[0];
		regs[BIDCOLLECT_UNWIND_IP] = ((const u64 *)frame)[1] & settings.address_mask;
	}
	return (regs[BIDCOLLECT_UNWIND_IP] && regs[BIDCOLLECT_UNWIND_FP] != fp) ||
	       end_walk(stack, BIDCOLLECT_STACK_NO_INFO);
}

static __always_inline bool read_stack(void *window, __u64 address, __u64 *words, __u32 count)
{
	const u64 *from;

	if (count * sizeof(u64) > STACK_READ_MAX)
		return !bpf_probe_read_user(words, count * sizeof(u64), (void *)address);
	from = stack_bytes(window, address, count * sizeof(u64));
	for (u32 i = 0; from && i < count; i++)
		words[i] = from[i];
	return from;
}

/* Returns an enum bidcollect_unwind_result. */
__noinline int apply_rule(struct user_stack *stack, struct bidcollect_unwind_rule *rule)
{
	if (!stack || !rule)
		return BIDCOLLECT_UNWIND_UNSUPPORTED;
	return bidcollect_unwind_step(&stack->state, rule,
				      &(const struct bidcollect_unwind_memory){
					      read_stack, &stack->window, settings.address_mask });
}

__noinline int follow_table(struct user_stack *stack, struct process_ranges *known)
{
	struct bidcollect_unwind_rule *rule;
	int result;

	if (!stack || !known)
		return false;
	rule = find_rule(stack->lane, known->found.content,
			 bidcollect_unwind_site(&stack->state) + known->found.bias, &result);
	if (!rule) {
		stack->table_missing = result == RULE_TABLE_MISSING;
		return end_walk(stack, stack->table_missing ? BIDCOLLECT_STACK_TABLE_LATE :
							      BIDCOLLECT_STACK_NO_TABLE);
	}
	result = apply_rule(stack, rule);
	return result ? end_walk(stack, result) : go_on(stack);
}
