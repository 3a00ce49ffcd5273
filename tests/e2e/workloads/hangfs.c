// SPDX-License-Identifier: BSD-3-Clause
/*
 * usage: hangfs FILE TRIGGER MOUNTPOINT
 * Serves FILE as MOUNTPOINT/app. Once the file TRIGGER exists, no open, read or stat is answered.
 */
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fuse3/fuse.h>

#include "work.h"

static const char *trigger;
static int backing;

static void hang_if_triggered(void)
{
	while (access(trigger, F_OK) == 0)
		sleep(1);
}

static int get_attributes(const char *path, struct stat *st, struct fuse_file_info *info)
{
	hang_if_triggered();
	if (!strcmp(path, "/app"))
		return fstat(backing, st);
	*st = (struct stat){ .st_mode = S_IFDIR | 0755 };
	return strcmp(path, "/") ? -ENOENT : 0;
}

static int open_file(const char *path, struct fuse_file_info *info)
{
	hang_if_triggered();
	return 0;
}

static int read_file(const char *path, char *buf, size_t size, off_t at,
		     struct fuse_file_info *info)
{
	hang_if_triggered();
	return pread(backing, buf, size, at);
}

int main(int argc, char **argv)
{
	const struct fuse_operations operations = {
		.getattr = get_attributes,
		.open = open_file,
		.read = read_file,
	};
	/* Cached attributes let the program itself go on running. */
	char *options[] = { argv[0], "-f", "-oattr_timeout=1000", argv[3], NULL };

	must(argc == 4);
	backing = open(argv[1], O_RDONLY);
	trigger = argv[2];
	return fuse_main(4, options, &operations, NULL);
}
