// SPDX-License-Identifier: BSD-3-Clause
/*
 * usage: jit anon|shared|memfd MS NAME
 * Works in generated code, which it lists as NAME in /tmp/perf-PID.map.
 */
#include <stdio.h>
#include <sys/mman.h>

#include "work.h"

#define CODE_SIZE 256

int main(int argc, char **argv)
{
	int flags = MAP_SHARED | MAP_ANONYMOUS, fd = -1;
	char *code, path[64];
	FILE *map;

	must(argc == 4);
	if (!strcmp(argv[1], "anon"))
		flags = MAP_PRIVATE | MAP_ANONYMOUS;
	if (!strcmp(argv[1], "memfd")) {
		flags = MAP_SHARED;
		fd = memfd_create("jit", 0);
		must(ftruncate(fd, CODE_SIZE) == 0);
	}
	code = mmap(NULL, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, flags, fd, 0);
	must(code != MAP_FAILED);
	memcpy(code, BURN, CODE_SIZE);
	__builtin___clear_cache(code, code + CODE_SIZE);

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	must(map);
	fprintf(map, "%lx %x %s\n", (unsigned long)code, CODE_SIZE, argv[3]);
	must(fclose(map) == 0);
	work(argv[3], (burn_fn *)code, number(argv[2]));
	return 0;
}
