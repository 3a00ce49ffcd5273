// SPDX-License-Identifier: BSD-3-Clause
#include "base/io.h"

#include <errno.h>
#include <fcntl.h>

int write_all(int fd, const void *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, len - done));

		if (n < 0)
			return -errno;
		done += n;
	}
	return 0;
}

int pwrite_all(int fd, const void *data, size_t len, off_t offset)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = TEMP_FAILURE_RETRY(
			pwrite(fd, (const char *)data + done, len - done, offset + (off_t)done));

		if (n < 0)
			return -errno;
		done += n;
	}
	return 0;
}

int read_fd(int fd, struct buf *out, size_t limit)
{
	char chunk[4096];

	while (!out->err) {
		ssize_t n = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));

		if (n <= 0)
			return n ? -errno : 0;
		if ((size_t)n > limit)
			return -EFBIG;
		limit -= n;
		buf_add(out, chunk, n);
	}
	return out->err;
}

int read_file(const char *path, struct buf *out, size_t limit)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : read_fd(fd, out, limit);
}

int read_number(const char *path, long long *value)
{
	auto_buf struct buf text = {};
	int err = read_file(path, &text, 4096);
	const char *start = buf_str(&text);
	char *end;

	if (err)
		return err;
	*value = strtoll(start, &end, 10);
	return end == start ? -EINVAL : 0;
}
