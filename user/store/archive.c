// SPDX-License-Identifier: BSD-3-Clause
#include "store/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/io.h"
#include "store/binary.h"

int store_archive_add(struct store *store, const struct build_id *id, struct buf *members)
{
	auto_with(store_entry_release) struct store_entry entry = {};
	char hex[BUILD_ID_HEX_SIZE];
	int err = store_has_any(store, id) ? store_entry_read(store, id, &entry) : -ENOENT;

	if (err || !entry.files.len)
		return err ?: -ENOENT;
	build_id_format(id, hex);
	buf_printf(members, LAYOUT_LINKS "/%.2s/%s%c", hex, hex + 2, '\0');
	store_for_each_file(name, &entry)
		buf_printf(members, "%s/%s%c", entry.dir.data, name, '\0');
	return members->err;
}

static int run_tar(const char *const *argv, int in, int out, const struct logger *log)
{
	auto_with(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
	int status, err;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	err = posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
	err = err ?: posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
	err = err ?: posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
	if (err)
		return log_errno(log, -err, "cannot run tar");
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return log_errno(log, -errno, "cannot wait for tar");
	return status ? log_fail(log, -EIO, "tar failed") : 0;
}

int store_archive_write(const char *dir, const struct buf *members, int out,
			const struct logger *log)
{
	/* Names come from recordings: tar must not read options or escapes into them. */
	const char *argv[] = { "tar",
			       "--create",
			       "--bzip2",
			       "--file=-",
			       "--owner=0",
			       "--group=0",
			       "--hard-dereference",
			       "--no-recursion",
			       "--directory",
			       dir,
			       "--null",
			       "--verbatim-files-from",
			       "--no-unquote",
			       "--files-from=-",
			       NULL };
	auto_close int list = memfd_create("members", MFD_CLOEXEC);
	int err = list < 0 ? -errno : pwrite_all(list, members->data, members->len, 0);

	return err ? log_errno(log, err, "cannot list the files") : run_tar(argv, list, out, log);
}

int store_archive_unpack(const char *dir, const char *tarball, const struct logger *log)
{
	const char *argv[] = { "tar",
			       "--extract",
			       "--bzip2",
			       "--file=-",
			       "--no-same-owner",
			       "--no-same-permissions",
			       "--directory",
			       dir,
			       NULL };
	auto_close int in = open(tarball, O_RDONLY | O_CLOEXEC);

	if (in < 0)
		return log_errno(log, -errno, "cannot open %s", tarball);
	return run_tar(argv, in, STDOUT_FILENO, log);
}
