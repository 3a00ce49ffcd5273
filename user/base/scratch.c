// SPDX-License-Identifier: BSD-3-Clause
#include "base/scratch.h"

#include <ftw.h>

#define OPEN_DIRS_MAX 16

const char *scratch_parent(void)
{
	const char *dir = getenv("TMPDIR");

	return dir && *dir ? dir : "/tmp";
}

char *scratch_make(const char *parent)
{
	char *path;

	if (asprintf(&path, "%s/bidcollect-XXXXXX", parent ?: scratch_parent()) < 0)
		return NULL;
	if (mkdtemp(path))
		return path;
	free(path);
	return NULL;
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

void scratch_remove(char *path)
{
	if (path)
		nftw(path, remove_one, OPEN_DIRS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	free(path);
}
