// SPDX-License-Identifier: BSD-3-Clause
/* Configuration files and numbers, as people type them. */
#include <errno.h>

#include "base/buf.h"
#include "base/ini.h"
#include "base/number.h"
#include "support/cache_lab.h"

static int collect(void *out, const struct ini_entry *entry)
{
	if (entry->problem)
		buf_printf(out, "!%u|", entry->line);
	else
		buf_printf(out, "%s=%s|", entry->key, entry->value);
	return 0;
}

static void test_configuration(void **state)
{
	static const char *const cases[][2] = {
		{ "[buildid]\n\tdir = /a\n", "buildid.dir=/a|" },
		{ "\xef\xbb\xbf[BuildId]\r\nDIR=/A\r\n", "buildid.dir=/A|" },
		{ "[a]\rb=1\rc=2", "a.b=1|a.c=2|" },
		{ "# no\n; no\n[ a ] # no\n\n b\xc2\xa0= 1 \t; no\n", "a.b=1|" },
		{ "[a] b = 1", "a.b=1|" },
		{ "a.b = 1", "a.b=1|" },
		{ "[a \"Sub\"]\nb=1", "a.Sub.b=1|" },
		{ "[a]\nb = \" x # y \" # no", "a.b= x # y |" },
		{ "[a]\nb = '/x y'\nc = it's", "a.b=/x y|a.c=it's|" },
		{ "[a]\nb = x   y\\\r\nz\\\\\\\"", "a.b=x yz\\\"|" },
		{ "[a]\nb\nc =\n", "a.b=|a.c=|" },
		{ "[a]\nb = \"open\nc: 1\nd = C:\\x\n= 1\ne = 1", "!2|!3|!4|!5|a.e=1|" },
		{ "[a]\n[b\nc = 1", "!2|b.c=1|" },
		{ "[a]\nb = \\", "!2|" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_buf struct buf found = {};

		assert_int_equal(ini_parse(cases[i][0], collect, &found), 0);
		assert_string_equal(buf_str(&found), cases[i][1]);
	}
}

static void test_sizes(void **state)
{
	static const struct {
		const char *text;
		int64_t value;
	} cases[] = {
		{ "0", 0 },
		{ "12B", 12 },
		{ "2k", 2048 },
		{ "3MB", 3 << 20 },
		{ "1GiB", 1 << 30 },
		{ "", -EINVAL },
		{ "-1", -EINVAL },
		{ "1.5G", -EINVAL },
		{ "1 G", -EINVAL },
		{ "G", -EINVAL },
		{ "1X", -EINVAL },
		{ "99999999T", -ERANGE },
		{ "99999999999999999999", -ERANGE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t value;

		assert_int_equal(number_parse_size(cases[i].text, &value) ?: (int64_t)value,
				 cases[i].value);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_configuration),
		cmocka_unit_test(test_sizes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
