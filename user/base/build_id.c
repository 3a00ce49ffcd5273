// SPDX-License-Identifier: BSD-3-Clause
#include "base/build_id.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static const char digits[] = "0123456789abcdef";

void build_id_set(struct build_id *id, const void *data, size_t size)
{
	*id = (struct build_id){ .size = min_u64(size, BUILD_ID_MAX) };
	if (size)
		memcpy(id->data, data, id->size);
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

char *build_id_format(const struct build_id *id, char hex[BUILD_ID_HEX_SIZE])
{
	char *out = hex;

	for (size_t i = 0; i < id->size; i++) {
		*out++ = digits[id->data[i] >> 4];
		*out++ = digits[id->data[i] & 15];
	}
	*out = '\0';
	return hex;
}

int build_id_parse(struct build_id *id, const char *hex, size_t len)
{
	struct build_id parsed = { .size = len / 2 };

	if (!len || len % 2 || len / 2 > BUILD_ID_MAX)
		return -EINVAL;
	for (size_t i = 0; i < len; i++) {
		const char *digit = memchr(digits, tolower((unsigned char)hex[i]), 16);

		if (!digit)
			return -EINVAL;
		parsed.data[i / 2] = parsed.data[i / 2] << 4 | (digit - digits);
	}
	*id = parsed;
	return 0;
}
