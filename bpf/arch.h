/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What differs between architectures. */
#pragma once

#include "common.h"

#if defined(__TARGET_ARCH_x86)

#define USER32_CS 0x23

#define regs_ip(r) ((r)->ip)
#define regs_sp(r) ((r)->sp)
#define regs_fp(r) ((r)->bp)
#define regs_in_user(r) (((r)->cs & 3) != 0)
#define regs_compat(r) ((u16)(r)->cs == USER32_CS)
#define regs_syscall_arg0(r) (regs_compat(r) ? (u32)(r)->bx : (r)->di)
#define regs_syscall_arg1(r) (regs_compat(r) ? (u32)(r)->cx : (r)->si)

/* A kprobe sees the address after its breakpoint. */
#define KPROBE_IP_BIAS 1
#define COMPAT_HAS_FRAME_CHAIN true

static __always_inline u64 strip_return_address(u64 address)
{
	return address;
}

#elif defined(__TARGET_ARCH_arm64)

#define PSR_MODE_MASK 0xf
#define PSR_MODE32_BIT 0x10

#define regs_ip(r) ((r)->pc)
#define regs_sp(r) ((r)->sp)
#define regs_fp(r) ((r)->regs[29])
#define regs_in_user(r) (((r)->pstate & PSR_MODE_MASK) == 0)
#define regs_compat(r) (((r)->pstate & PSR_MODE32_BIT) != 0)
#define regs_syscall_arg0(r) ((r)->regs[0])
#define regs_syscall_arg1(r) ((r)->regs[1])

#define KPROBE_IP_BIAS 0
/* Arm and Thumb code disagree on the frame register and on the frame's layout. */
#define COMPAT_HAS_FRAME_CHAIN false

/* Pointer authentication signs return addresses in the bits above the default address space. */
static __always_inline u64 strip_return_address(u64 address)
{
	return address & ((1ULL << 48) - 1);
}

#endif
