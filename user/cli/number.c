// SPDX-License-Identifier: BSD-3-Clause
#include "cli/number.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Returns what follows the digits and any blanks, or NULL. */
static const char *parse_digits(const char *text, uint64_t *number)
{
	char *end;

	text += strspn(text, " \t");
	if (!isdigit((unsigned char)*text))
		return NULL;
	errno = 0;
	*number = strtoull(text, &end, 10);
	return errno ? NULL : end + strspn(end, " \t");
}

bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
	uint64_t value;
	const char *rest = parse_digits(text, &value);

	if (!rest || *rest || value < min || value > max)
		return false;
	*number = value;
	return true;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const char units[] = "KMGT";
	uint64_t value;
	const char *rest = parse_digits(text, &value);
	const char *unit = rest && *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
	unsigned int shift = unit ? 10 * (unit - units + 1) : 0;

	if (!rest || value > UINT64_MAX >> shift)
		return false;
	if (unit)
		rest += strcasecmp(rest + 1, "iB") ? 1 : 2;
	if (*rest && strcasecmp(rest, "B") != 0)
		return false;
	*bytes = value << shift;
	return true;
}
