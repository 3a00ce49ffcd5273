// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "targets.h"

#include "xarray.h"

/* A bit for every possible task number: it cannot fill up, and needs no system call to set. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* BIDCOLLECT_PID_LIMIT / 64, if settings.follow */
	__type(key, u32);
	__type(value, u64);
} followed SEC(".maps");

__noinline int is_followed(u32 number)
{
	u32 index = number / 64;
	const u64 *word = bpf_map_lookup_elem(&followed, &index);

	return word && *word >> number % 64 & 1;
}

__noinline int set_followed(u32 number, bool follow)
{
	u32 index = number / 64;
	u64 *word = bpf_map_lookup_elem(&followed, &index);
	u64 bit = 1ULL << number % 64;

	if (word && follow)
		__sync_fetch_and_or(word, bit);
	else if (word && *word & bit)
		__sync_fetch_and_and(word, ~bit);
	return 0;
}

/* Returns its struct task_struct, or 0. Linux 6.1 has no bpf_task_from_pid(). */
static __always_inline u64 find_thread(u32 number)
{
	u64 initial = (u64)BPF_CORE_READ(bpf_get_current_task_btf(), thread_pid, numbers[0].ns);
	u64 pid, link;

	if (!bpf_core_field_exists(struct pid_namespace, idr))
		return 0;
	pid = xa_load((u64)kread(pid_namespace, initial, idr.idr_rt.xa_head), number);
	link = (u64)kread(pid, pid, tasks[0].first);
	return link ? link - bpf_core_field_offset(struct task_struct, pid_links) : 0;
}

__noinline int names_target(u32 number)
{
	u64 task = settings.subjects ? find_thread(number) : 0;
	struct pid *key;

	if (!task)
		return false;
	key = settings.follow_threads ? kread(task_struct, task, thread_pid) :
					kread(task_struct, task, group_leader, thread_pid);
	if (!is_followed(pick_number(BPF_CORE_READ(key, level), key->numbers)))
		return false;
	return !settings.by_uid || kread(task_struct, task, real_cred, uid.val) == settings.uid ||
	       kread(task_struct, task, real_cred, euid.val) == settings.uid;
}

__noinline int in_any_cgroup(void)
{
	for (u32 i = 0; i < settings.nr_cgroups; i++) {
		if (bpf_current_task_under_cgroup(&cgroups, i) == 1)
			return true;
	}
	return false;
}
