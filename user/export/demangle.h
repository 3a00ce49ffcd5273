/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/buf.h"

/*
 * Appends the C++ or Rust name in @symbol as perf shows it, without parameters or a hash. What is
 * not mangled, or would unfold to more than @limit bytes, is appended as it is.
 */
const char *demangle(struct buf *out, const char *symbol, size_t limit);
