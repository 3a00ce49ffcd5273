/* SPDX-License-Identifier: BSD-3-Clause */
/* What the program says to its user. All of it goes to stderr. */
#pragma once

#include "base/log.h"

#define EXIT_USAGE 2

struct printer {
	struct logger log;
	enum log_level verbosity;
	/* The terminal's last line holds a status, which the next message replaces. */
	bool status_shown;
};

/* Shows messages up to LOG_LEVEL_INFO. Log through &printer->log. */
void printer_init(struct printer *printer);
/* Shows a line that later output overwrites. Does nothing when quiet or off a terminal. */
printf_like(2, 3) void print_status(struct printer *printer, const char *fmt, ...);
void clear_status(struct printer *printer);
