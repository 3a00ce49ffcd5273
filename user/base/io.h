/* SPDX-License-Identifier: BSD-3-Clause */
/* Whole reads and writes. All return a negative errno on failure, and retry when interrupted. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

int write_all(int fd, const void *data, size_t len);
int pwrite_all(int fd, const void *data, size_t len, off_t offset);
/* Append the rest of a file to @out, or fail with -EFBIG if that is more than @limit bytes. */
int read_fd(int fd, struct buf *out, size_t limit);
int read_file(const char *path, struct buf *out, size_t limit);
/* Reads the decimal number that a file under /proc or /sys starts with. */
int read_number(const char *path, long long *value);
