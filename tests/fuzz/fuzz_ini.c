// SPDX-License-Identifier: BSD-3-Clause
#include <string.h>

#include "base/cleanup.h"
#include "base/ini.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int check(void *size, const struct ini_entry *entry)
{
	if (!entry->problem && (!*entry->key || strlen(entry->value) > *(size_t *)size))
		abort();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = strndup((const char *)data, size);

	if (!text || ini_parse(text, check, &size))
		abort();
	return 0;
}
