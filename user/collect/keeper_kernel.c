// SPDX-License-Identifier: BSD-3-Clause
/* The jobs that keep the symbols of the kernel and its modules. */
#include <errno.h>
#include <string.h>

#include "base/open.h"
#include "collect/keeper_job.h"
#include "elf/host.h"
#include "elf/modules.h"
#include "elf/unpack.h"
#include "store/kernel.h"

void job_keep_kallsyms(struct job *job)
{
	struct store *store = job_store(job);

	if (store)
		job_end_stored(job, elf_kernel_id(&job->id) ?:
					    store_add_kallsyms(store, &job->id, ELF_KALLSYMS));
}

void job_hold_module(struct job *job)
{
	job->fd = job->path[0] == '/' ? open_regular(AT_FDCWD, job->path, 0) : -ENOENT;
	job->path[elf_unpacked_name_len(job->path)] = '\0';
}

static int add_module_file(struct store *store, const struct job *job)
{
	auto_close int plain = job->fd < 0 ? job->fd : elf_unpack(job->fd, ELF_UNPACK_LIMIT);

	if (plain < 0)
		return plain;
	return store_add_file(store, &job->request.id, job->path, LAYOUT_ELF, plain);
}

void job_keep_module(struct job *job)
{
	const struct build_id *id = &job->request.id;
	struct store *store = job_store(job);
	struct elf_module loaded;
	int result;

	if (!store)
		return;
	/* Unpacking costs too much to do it only for a comparison. */
	result = store_has(store, id, LAYOUT_ELF) ? STORE_PRESENT : add_module_file(store, job);
	/* The file may be missing, or an upgrade may have replaced it. */
	if (result < 0 && elf_find_module(id, &loaded)) {
		struct store_module module = { loaded.name, loaded.start, loaded.size, *id,
					       job->path };

		result = store_add_module_symbols(store, &module, ELF_KALLSYMS);
	}
	if (result == -ENOENT)
		job_end(job, KEEPER_GONE);
	else
		job_end_stored(job, result);
}
