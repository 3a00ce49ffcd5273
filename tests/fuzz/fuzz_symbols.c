// SPDX-License-Identifier: BSD-3-Clause
/* kallsyms and perf maps. A look-up must find a symbol exactly where one is. */
#include <string.h>

#include "export/demangle.h"
#include "export/symlist.h"

#define NAME_LIMIT 4096

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_address(const struct symtab *table, uint64_t address)
{
	const struct symbol *symbols = buf_items(&table->symbols, struct symbol);
	const char *name = symtab_find(table, address);
	bool covered = false;

	for (size_t i = 0; i < symtab_count(table); i++)
		covered |= symbols[i].start <= address && address < symbols[i].end;
	if (covered != !!name || (name && (!*name || strchr(name, '\n'))))
		abort();
}

static void check(struct symtab *table)
{
	const struct symbol *symbols = buf_items(&table->symbols, struct symbol);

	if (symtab_sort(table))
		abort();
	for (size_t i = 0; i < symtab_count(table) && symtab_count(table) <= SYMTAB_OVERLAP_MAX;
	     i++) {
		check_address(table, symbols[i].start);
		check_address(table, symbols[i].end);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_symtab struct symtab kernel = {}, module = {}, generated = {};
	auto_free char *text = strndup((const char *)data, size);
	auto_buf struct buf name = {};

	symlist_add_kallsyms(&kernel, text, NULL);
	symlist_add_kallsyms(&module, text, "m");
	symlist_add_perf_map(&generated, text);
	check(&kernel);
	check(&module);
	check(&generated);
	if (strlen(demangle(&name, text, NAME_LIMIT)) > NAME_LIMIT + size)
		abort();
	return 0;
}
