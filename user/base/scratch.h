/* SPDX-License-Identifier: BSD-3-Clause */
/* Private temporary directories. */
#pragma once

#include "base/cleanup.h"

/* $TMPDIR, or /tmp. */
const char *scratch_parent(void);
/* Makes one in @parent, or in scratch_parent() for NULL. Returns its path, or NULL with errno. */
char *scratch_make(const char *parent);
/* Removes it with all that it holds, and frees @path. */
void scratch_remove(char *path);
DEFINE_AUTO(char, scratch_remove)
