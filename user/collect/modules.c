// SPDX-License-Identifier: BSD-3-Clause
#include "collect/modules.h"

#include <limits.h>
#include <string.h>
#include <sys/utsname.h>

#include "elf/host.h"

/* A line reads: name size users dependents state address. */
static bool parse_module(char *line, struct code_region *module)
{
	const char *address = strstr(line, " 0x");
	char *size = line;

	*module = (struct code_region){ .name = strsep(&size, " ") };
	if (!address || !size)
		return false;
	/* The size is that of all its parts. Whatever code lies inside will cut it down. */
	module->start = strtoull(address, NULL, 16);
	module->end = module->start + strtoull(size, NULL, 10);
	return module->start != 0;
}

int modules_add_loaded(struct kernel_code *code)
{
	auto_fclose FILE *list = fopen("/proc/modules", "re");
	auto_free char *line = NULL;
	size_t capacity = 0;
	int err = 0;

	while (list && !err && getline(&line, &capacity, list) > 0) {
		struct code_region module;

		if (!parse_module(line, &module))
			continue;
		elf_module_id(module.name, &module.id);
		module.end = min_u64(module.end, kernel_code_next_start(code, module.start));
		err = kernel_code_add(code, &module, NULL, NULL);
	}
	return err;
}

/* A file's name may have dashes where the module's has underscores. */
static bool is_file_of(const char *path, const char *name)
{
	const char *base = strrchr(path, '/');

	for (base = base ? base + 1 : path; *name; base++, name++) {
		if (*base != *name && !(*base == '-' && *name == '_'))
			return false;
	}
	return !strncmp(base, ".ko", strlen(".ko"));
}

void module_path(const char *name, struct buf *path)
{
	auto_fclose FILE *list = NULL;
	auto_free char *line = NULL;
	struct utsname host = {};
	char list_path[PATH_MAX];
	size_t capacity = 0;

	uname(&host);
	snprintf(list_path, sizeof(list_path), "/lib/modules/%s/modules.dep", host.release);
	list = fopen(list_path, "re");
	while (list && getline(&line, &capacity, list) > 0) {
		line[strcspn(line, ":")] = '\0';
		if (!is_file_of(line, name))
			continue;
		if (*line != '/')
			buf_printf(path, "/lib/modules/%s/", host.release);
		buf_printf(path, "%s", line);
		return;
	}
	buf_printf(path, "[%s]", name);
}
