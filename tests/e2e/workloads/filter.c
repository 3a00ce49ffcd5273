// SPDX-License-Identifier: BSD-3-Clause
/*
 * usage: filter MS [FILE_TO_TOUCH FILE_TO_AWAIT]
 * Loads a BPF program named "slow_filter", and works in it through the kernel's test runner.
 */
#include <linux/bpf.h>
#include <stdint.h>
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

int main(int argc, char **argv)
{
	const struct bpf_insn insns[2000] = {
		[0] = { .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1 },
		[1 ... 1998] = { .code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3 },
		[1999] = { .code = BPF_JMP | BPF_EXIT },
	};
	union bpf_attr attr = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				.insn_cnt = sizeof(insns) / sizeof(insns[0]),
				.insns = (uintptr_t)insns,
				.license = (uintptr_t) "Dual BSD/GPL",
				.prog_name = "slow_filter" };

	must(argc > 1);
	program = syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
	must(program >= 0);
	if (argc > 3) {
		touch(argv[2]);
		await(argv[3]);
	}
	work(QUOTE(NAME), run_filter, number(argv[1]));
	return 0;
}
