// SPDX-License-Identifier: BSD-3-Clause
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/summary.h"

static void print_fact(void *ctx, const char *name, const char *value)
{
	printf("%s: %s\n", name, value);
	fflush(stdout);
}

/* Which event is the default is among the facts, so the note about it is not wanted. */
static void print_problem(void *printer, enum bidcollect_log_level level, const char *message)
{
	if (level != BIDCOLLECT_LOG_INFO)
		print_library_message(printer, level, message);
}

int cmd_check(struct printer *printer, int argc, char **argv)
{
	struct bidcollect_opts opts = { .sz = sizeof(opts),
					.log = print_problem,
					.log_ctx = printer };

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "-h") || !strcmp(argv[i], "--help")) {
			puts("Usage: bidcollect check [-v]\n\n"
			     "Shows what this kernel offers, and what recording will use.");
			return EXIT_SUCCESS;
		}
		if (strcmp(argv[i], "-v") != 0 && strcmp(argv[i], "--verbose") != 0)
			return log_fail(&printer->log, EXIT_USAGE, "%s: check takes only -v",
					argv[i]);
		printer->verbosity = LOG_LEVEL_DEBUG;
	}
	return bidcollect_check(&opts, print_fact, NULL) ? EXIT_FAILURE : EXIT_SUCCESS;
}
