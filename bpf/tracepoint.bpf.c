// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Samples from tracepoints and probes.
 *
 * These programs run for every task on every CPU, whatever the perf event that they are attached
 * to says, so targets, filters and periods are all applied here. They return 1, since 0 would hide
 * the firing from every other perf session.
 */
#include "filter.h"
#include "sample.h"

#define PASS_ON 1

/* Where a record's own fields start. */
#define COMMON_FIELDS_SIZE 8

static __always_inline struct bidcollect_event_settings *event_of(struct lane *lane)
{
	u32 index = lane->message.record.event;

	return bpf_map_lookup_elem(&events, &index);
}

/* The kernel does not tell the record's size. It ends with the last of its dynamic arrays. */
__noinline u32 record_size(struct bidcollect_event_settings *event, u64 raw)
{
	u32 size;

	if (!event)
		return 0;
	size = event->fixed_size;
	for (u32 i = 0; i < BIDCOLLECT_MAX_DYNAMIC_FIELDS && i < event->nr_dynamic; i++) {
		struct span span = dynamic_field(raw, event->dynamic[i]);

		if (span.offset + span.size > size)
			size = span.offset + span.size;
	}
	return size;
}

static __always_inline bool is_due(const struct bidcollect_event_settings *event, u32 index)
{
	/* A few tasks share a count, which makes it exact. A whole machine would fight over it. */
	struct bidcollect_tally *tally = get_tally(settings.follow ? 0 : bpf_get_smp_processor_id(),
						   index);

	return tally && (__sync_fetch_and_add(&tally->firings, 1) + 1) % event->period == 0;
}

/* Whether this firing becomes a sample. Needs @lane->regs and @lane->raw. */
__noinline int accept_firing(struct lane *lane)
{
	struct bidcollect_event_settings *event = lane ? event_of(lane) : NULL;

	if (!event || (event->user_only && !regs_in_user(&lane->regs)))
		return false;
	if (settings.filters && event->filter &&
	    !passes_filter(&lane->filter, event->filter - 1, lane->raw))
		return false;
	if (event->period > 1 && !is_due(event, lane->message.record.event))
		return false;
	lane->message.record.period = event->period;
	lane->message.record.raw_size = at_most(record_size(event, lane->raw), RAW_MAX);
	return true;
}

static __always_inline int sample_firing(void *ctx, struct lane *lane)
{
	if (accept_firing(lane))
		send_sample(ctx, lane);
	else
		drop_sample(lane);
	return PASS_ON;
}

/* The context is the record, with a pointer to the registers in place of its common fields. */
SEC("tracepoint")
int on_tracepoint(void *ctx)
{
	struct lane *lane = begin_sample(bpf_get_attach_cookie(ctx));
	const struct bidcollect_event_settings *event;
	u64 regs;

	if (!lane)
		return PASS_ON;
	event = event_of(lane);
	WRITE_ONCE(lane->raw, (u64)ctx);
	/* perf samples a system call where user code made it. */
	if (event && event->source == BIDCOLLECT_SOURCE_SYSCALL)
		regs = bpf_task_pt_regs(bpf_get_current_task_btf());
	else
		regs = kread_word((u64)ctx);
	bpf_probe_read_kernel(&lane->regs, sizeof(lane->regs), (void *)regs);
	return sample_firing(ctx, lane);
}

/* The context is the registers. The record does not exist yet, so we make it. */
SEC("kprobe")
int on_probe(void *ctx)
{
	struct lane *lane = begin_sample(bpf_get_attach_cookie(ctx));
	const struct bidcollect_event_settings *event;
	u64 *fields, ip;

	if (!lane)
		return PASS_ON;
	event = event_of(lane);
	bpf_probe_read_kernel(&lane->regs, sizeof(lane->regs), ctx);
	ip = regs_ip(&lane->regs);
	fields = lane->probe_record + COMMON_FIELDS_SIZE / sizeof(u64);
	if (event && event->source == BIDCOLLECT_SOURCE_RETURN_PROBE) {
		fields[0] = bpf_get_func_ip(ctx);
		fields[1] = ip;
	} else {
		fields[0] = regs_in_user(&lane->regs) ? ip : ip - KPROBE_IP_BIAS;
	}
	lane->raw = (u64)lane->probe_record;
	return sample_firing(ctx, lane);
}
