/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernel's modules, and their files. */
#pragma once

#include "collect/kernel_code.h"

/* Adds those that are loaded now. */
int modules_add_loaded(struct kernel_code *code);
/* Appends the path of the file that depmod knows for @name, or else "[name]". */
void module_path(const char *name, struct buf *path);
