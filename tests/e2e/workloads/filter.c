// SPDX-License-Identifier: BSD-3-Clause
/*
 * usage: filter OTHERS MS [FILE_TO_TOUCH FILE_TO_AWAIT]
 * Loads a number of other BPF programs and then one named "slow_filter", and works in that through
 * the kernel's test runner.
 */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "work.h"

static int program;

static void run_filter(void)
{
	char packet[64] = { 0 };
	union bpf_attr attr = { .test = { .prog_fd = program,
					  .data_in = (uintptr_t)packet,
					  .data_size_in = sizeof(packet),
					  .repeat = 50 } };

	must(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof(attr)) == 0);
}

static int load(const char *name, const struct bpf_insn *insns, unsigned int count)
{
	union bpf_attr attr = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				.insn_cnt = count,
				.insns = (uintptr_t)insns,
				.license = (uintptr_t) "Dual BSD/GPL" };
	int fd;

	snprintf(attr.prog_name, sizeof(attr.prog_name), "%s", name);
	fd = syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
	must(fd >= 0);
	return fd;
}

int main(int argc, char **argv)
{
	const struct bpf_insn insns[2000] = {
		[0] = { .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1 },
		[1 ... 1998] = { .code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3 },
		[1999] = { .code = BPF_JMP | BPF_EXIT },
	};
	const struct bpf_insn shortest[] = { insns[0], insns[1999] };

	must(argc > 2);
	for (long others = number(argv[1]); others; others--)
		close(load("other_filter", shortest, 2));
	program = load("slow_filter", insns, sizeof(insns) / sizeof(insns[0]));
	if (argc > 4) {
		touch(argv[3]);
		await(argv[4]);
	}
	work(QUOTE(NAME), run_filter, number(argv[2]));
	return 0;
}
