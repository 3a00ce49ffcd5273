/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

/* Stops itself, and then passes through every kind of frame that is hard to unwind. */
void stack_workload(void);
