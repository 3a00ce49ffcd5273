// SPDX-License-Identifier: BSD-3-Clause
#include "cli/print.h"

#include <stdarg.h>
#include <sys/ioctl.h>

#include "base/text.h"

void clear_status(struct printer *printer)
{
	if (printer->status_shown)
		fputs("\r\033[K", stderr);
	printer->status_shown = false;
}

static void print_message(void *ctx, enum log_level level, const char *message)
{
	struct printer *printer = ctx;

	if (level > printer->verbosity)
		return;
	clear_status(printer);
	fprintf(stderr, "bidcollect: %s\n", message);
}

void printer_init(struct printer *printer)
{
	*printer = (struct printer){
		.log = { .fn = print_message, .ctx = printer },
		.verbosity = LOG_LEVEL_INFO,
	};
}

void print_status(struct printer *printer, const char *fmt, ...)
{
	auto_buf struct buf line = {};
	struct winsize size = {};
	char raw[256];
	va_list args;

	/* A background job that wrote to its terminal would garble the shell's prompt. */
	if (printer->verbosity < LOG_LEVEL_INFO || tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	va_start(args, fmt);
	vsnprintf(raw, sizeof(raw), fmt, args);
	va_end(args);
	/* A line that wraps cannot be overwritten. */
	if (!ioctl(STDERR_FILENO, TIOCGWINSZ, &size) && size.ws_col && size.ws_col <= sizeof(raw))
		raw[size.ws_col - 1] = '\0';
	text_escape(&line, raw);
	fprintf(stderr, "\r%s\033[K", buf_str(&line));
	printer->status_shown = true;
}
