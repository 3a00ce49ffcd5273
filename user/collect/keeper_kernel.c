// SPDX-License-Identifier: BSD-3-Clause
/* The jobs that keep the symbols of the kernel and its modules. */
#include <errno.h>
#include <string.h>

#include "base/open.h"
#include "collect/keeper_proc.h"
#include "elf/host.h"
#include "elf/unpack.h"
#include "store/kernel.h"

#define KALLSYMS "/proc/kallsyms"
#define MODULE_NAME_SIZE 64

void job_keep_kallsyms(struct job *job)
{
	struct store *store = job_store(job);

	if (store)
		job_end_stored(job, elf_kernel_id(&job->id) ?:
					    store_add_kallsyms(store, &job->id, KALLSYMS));
}

void job_hold_module(struct job *job)
{
	job->fd = job->path[0] == '/' ? open_regular(AT_FDCWD, job->path, 0) : -ENOENT;
	job->path[elf_unpacked_name_len(job->path)] = '\0';
}

/* A line is "NAME SIZE USES USERS STATE ADDRESS". */
static bool find_loaded(struct store_module *module, char name[MODULE_NAME_SIZE])
{
	auto_fclose FILE *list = fopen("/proc/modules", "re");
	auto_free char *line = NULL;
	size_t capacity = 0;
	struct build_id id;

	while (list && getline(&line, &capacity, list) > 0) {
		snprintf(name, MODULE_NAME_SIZE, "%.*s", (int)strcspn(line, " "), line);
		module->size = strtoull(proc_field(line, 1), NULL, 10);
		module->start = strtoull(proc_field(line, 5), NULL, 16);
		if (!elf_module_id(name, &id) && build_id_equal(&id, &module->id))
			return true;
	}
	return false;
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
	char name[MODULE_NAME_SIZE];
	struct store_module module = { .name = name, .id = job->request.id, .path = job->path };
	struct store *store = job_store(job);
	int result;

	if (!store)
		return;
	/* Unpacking costs too much to do it only for a comparison. */
	result = store_has(store, &module.id, LAYOUT_ELF) ? STORE_PRESENT :
							    add_module_file(store, job);
	/* The file may be missing, or an upgrade may have replaced it. */
	if (result < 0 && find_loaded(&module, name))
		result = store_add_module_symbols(store, &module, KALLSYMS);
	if (result == -ENOENT)
		job_end(job, KEEPER_GONE);
	else
		job_end_stored(job, result);
}
