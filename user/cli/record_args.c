// SPDX-License-Identifier: BSD-3-Clause
#include "cli/record_args.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <time.h>

#include "base/number.h"
#include "cli/record_flags.h"
#include "cli/record_series.h"
#include "cli/summary.h"

#define MAX_STACK 512
#define MAX_ZSTD_LEVEL 22
#define BOTH_CALLCHAINS (BIDCOLLECT_KERNEL_CALLCHAINS | BIDCOLLECT_USER_CALLCHAINS)

/* Leaves *@number alone unless @text is one from @min to @max. */
static bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
	uint64_t value;

	if (number_parse(text, &value) || value < min || value > max)
		return false;
	*number = value;
	return true;
}

static complaint add_tasks(struct record_args *args, const char *list, bool threads)
{
	auto_free char *copy = strdup(list);
	char *rest = copy;

	if (args->pids.len && threads != !!(args->opts.flags & BIDCOLLECT_THREADS))
		return "-p and -t cannot be combined";
	args->opts.flags |= threads ? BIDCOLLECT_THREADS : 0;
	while (rest) {
		uint64_t number;

		if (!parse_number(strsep(&rest, ","), 1, INT_MAX, &number))
			return "expected a list such as 12,345";
		buf_add(&args->pids, &(pid_t){ (pid_t)number }, sizeof(pid_t));
	}
	return args->pids.err || !args->pids.len ? OUT_OF_MEMORY : NULL;
}

static complaint set_user(struct bidcollect_opts *opts, const char *user)
{
	const struct passwd *account = getpwnam(user);
	uint64_t uid;

	if (!account && !parse_number(user, 0, UINT32_MAX - 1, &uid))
		return "there is no such user";
	opts->uid = account ? account->pw_uid : uid;
	opts->flags |= BIDCOLLECT_BY_UID;
	return NULL;
}

static complaint set_clock(struct bidcollect_opts *opts, const char *name)
{
	static const struct {
		const char *name, *short_name;
		clockid_t id;
	} clocks[] = {
		{ "monotonic", "mono", CLOCK_MONOTONIC },
		{ "monotonic_raw", "raw", CLOCK_MONOTONIC_RAW },
		{ "realtime", "real", CLOCK_REALTIME },
		{ "boottime", "boot", CLOCK_BOOTTIME },
		{ "tai", "tai", CLOCK_TAI },
	};
	uint64_t number = UINT64_MAX;

	parse_number(name, 0, INT_MAX, &number);
	if (!strncasecmp(name, "CLOCK_", strlen("CLOCK_")))
		name += strlen("CLOCK_");
	for (size_t i = 0; i < ARRAY_SIZE(clocks); i++) {
		if (strcasecmp(name, clocks[i].name) != 0 &&
		    strcasecmp(name, clocks[i].short_name) != 0 && number != (uint64_t)clocks[i].id)
			continue;
		opts->clock = clocks[i].id;
		opts->flags |= BIDCOLLECT_USE_CLOCK;
		return NULL;
	}
	return "expected monotonic, monotonic_raw, realtime, boottime or tai";
}

static complaint set_u32(uint32_t *field, const char *value, uint32_t max, complaint otherwise)
{
	uint64_t number;

	if (!parse_number(value, 1, max, &number))
		return otherwise;
	*field = number;
	return NULL;
}

static complaint set_u64(uint64_t *field, const char *value, uint64_t min, uint64_t max,
			 complaint otherwise)
{
	return parse_number(value, min, max, field) ? NULL : otherwise;
}

static complaint set_frequency(struct bidcollect_opts *opts, const char *value)
{
	opts->frequency = BIDCOLLECT_FREQUENCY_MAX;
	if (!strcasecmp(value, "max"))
		return NULL;
	return set_u64(&opts->frequency, value, 1, INT_MAX, "expected a positive number, or max");
}

static complaint set_max_stack(struct bidcollect_opts *opts, const char *value)
{
	return set_u32(&opts->max_stack, value, MAX_STACK, "expected from 1 to 512 frames");
}

static complaint set_size(uint64_t *field, const char *value)
{
	if (number_parse_size(value, field) || !*field)
		return "expected a size such as 500K, 64M or 2G";
	return NULL;
}

static complaint set_call_graph(struct record_args *args, const char *mode)
{
	args->callchains = true;
	args->opts.flags &= ~BIDCOLLECT_FRAME_POINTERS;
	/* perf's size is that of a copy of the stack, which we do not make. */
	if (!strcmp(mode, "dwarf") || !strncmp(mode, "dwarf,", strlen("dwarf,")))
		return mode[strlen("dwarf")] ? set_size(&(uint64_t){ 0 }, mode + strlen("dwarf,")) :
					       NULL;
	args->opts.flags |= BIDCOLLECT_FRAME_POINTERS;
	if (!strncmp(mode, "fp,", strlen("fp,")))
		return set_max_stack(&args->opts, mode + strlen("fp,"));
	return strcmp(mode, "fp") ? "this mode is not supported; dwarf and fp are" : NULL;
}

static complaint set_ring_size(struct bidcollect_opts *opts, const char *value)
{
	uint64_t pages;

	if (!parse_number(value, 1, INT_MAX, &pages))
		return set_size(&opts->ring_size, value);
	opts->ring_size = pages * getpagesize();
	return NULL;
}

/* @names ends with NULL. */
static complaint choose(uint32_t *field, const char *value, const char *const *names,
			complaint otherwise)
{
	for (*field = 0; names[*field]; ++*field) {
		if (!strcmp(names[*field], value))
			return NULL;
	}
	return otherwise;
}

static complaint set_value(struct record_args *args, int key, const char *value)
{
	static const char *const hooks[] = { "auto", "counter", "fentry", "tracepoint", NULL };
	static const char *const sources[] = { "auto", "kernel", "loader", NULL };
	struct bidcollect_opts *opts = &args->opts;

	switch (key) {
	case 'e':
		return record_events_add(&args->events, value);
	case FLAG_FILTER:
		return record_events_filter(&args->events, value);
	case 'G':
		return record_events_add_cgroups(&args->events, value);
	case 'F':
		return set_frequency(opts, value);
	case 'c':
		return set_u64(&opts->period, value, 1, INT64_MAX, "expected a positive number");
	case 'D':
		return set_u64(&opts->delay_ms, value, 0, INT_MAX, "expected milliseconds");
	case 'p':
	case 't':
		return add_tasks(args, value, key == 't');
	case 'u':
		return set_user(opts, value);
	case FLAG_CALL_GRAPH:
		return set_call_graph(args, value);
	case FLAG_MAX_STACK:
		return set_max_stack(opts, value);
	case 'z':
		return set_u32((uint32_t *)&opts->zstd_level, value ?: "1", MAX_ZSTD_LEVEL,
			       "expected a level from 1 to 22");
	case FLAG_MAX_SIZE:
		return set_size(&opts->max_size, value);
	case FLAG_UNWIND_BUDGET:
		return set_size(&opts->unwind_budget, value);
	case FLAG_SWITCH_OUTPUT:
		return set_switch_output(opts, value);
	case FLAG_SWITCH_MAX_FILES:
		return set_switch_max_files(opts, value);
	case FLAG_CACHE_MAX_SIZE:
		return set_size(&opts->cache_max_size, value);
	case FLAG_CACHE_BUDGET:
		return set_size(&opts->cache_budget, value);
	case 'k':
		return set_clock(opts, value);
	case 'm':
		return set_ring_size(opts, value);
	case FLAG_HOOKS:
		return choose(&opts->hooks, value, hooks,
			      "expected auto, counter, fentry or tracepoint");
	case FLAG_ID_SOURCE:
		return choose(&opts->id_source, value, sources, "expected auto, kernel or loader");
	default:
		return "this flag of perf record is not supported";
	}
}

static const char **string_for(struct record_args *args, int key)
{
	switch (key) {
	case 'C':
		return &args->opts.cpus;
	case 'o':
		return &args->opts.output_path;
	case FLAG_METRICS_FILE:
		return &args->metrics_file;
	case FLAG_BUILDID_DIR:
		return &args->opts.cache_dir;
	default:
		return NULL;
	}
}

/* Returns whether @key is a flag without a value. */
static bool set_switch(struct record_args *args, struct printer *printer, int key)
{
	static const struct {
		int key;
		uint64_t flag;
	} switches[] = {
		{ FLAG_ALL_USER, BIDCOLLECT_USER_ONLY },
		{ FLAG_ALL_KERNEL, BIDCOLLECT_KERNEL_ONLY },
		{ FLAG_ALL_CGROUPS, BIDCOLLECT_ALL_CGROUPS },
		{ FLAG_NO_BPF_EVENT, BIDCOLLECT_NO_BPF_NAMES },
		{ FLAG_BUILDID_ALL, BIDCOLLECT_ALL_MAPPINGS },
		{ FLAG_USER_CALLCHAINS, BIDCOLLECT_USER_CALLCHAINS },
		{ FLAG_KERNEL_CALLCHAINS, BIDCOLLECT_KERNEL_CALLCHAINS },
		{ 'B', BIDCOLLECT_NO_ID_TABLE },
		{ FLAG_TIMESTAMP_FILENAME, BIDCOLLECT_SERIES },
		{ FLAG_ALWAYS_ON, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(switches); i++) {
		if (switches[i].key == key) {
			args->opts.flags |= switches[i].flag;
			return true;
		}
	}
	if (key == 'a')
		args->whole_machine = true;
	else if (key == 'g')
		args->callchains = true;
	else if (key == 'N')
		args->no_cache = true;
	else if (key == 'q' || key == 'v')
		printer->verbosity = key == 'q' ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG;
	else
		return false;
	return true;
}

static complaint take_flag(struct record_args *args, struct printer *printer, int key)
{
	const char **string = string_for(args, key);

	if (key == '?')
		return "unknown flag; see bidcollect --help";
	if (key == ':' || (string && !*optarg))
		return "it needs a value";
	if (string)
		*string = optarg;
	return string || set_switch(args, printer, key) ? NULL : set_value(args, key, optarg);
}

static int refuse_flag(struct printer *printer, const struct option *named, int key,
		       const char *word, complaint why)
{
	auto_buf struct buf flag = {};
	bool unparsed = key == '?' || key == ':';

	if (named)
		buf_printf(&flag, "--%s", named->name);
	else if (unparsed && !strncmp(word, "--", 2))
		buf_printf(&flag, "%s", word);
	else
		buf_printf(&flag, "-%c", unparsed ? optopt : key);
	return log_fail(&printer->log, EXIT_USAGE, "%s%s%s: %s", buf_str(&flag), optarg ? " " : "",
			optarg ?: "", why);
}

static int parse_flags(struct record_args *args, struct printer *printer, int argc, char **argv)
{
	auto_with(flag_tables_release) struct flag_tables tables = {};
	const struct option *names;

	if (flag_tables_init(&tables))
		return log_fail(&printer->log, EXIT_FAILURE, OUT_OF_MEMORY);
	names = buf_items(&tables.names, struct option);
	for (;;) {
		const char *word = argv[optind];
		int index = -1,
		    key = getopt_long(argc, argv, buf_str(&tables.letters), names, &index);
		complaint why;

		if (key == -1)
			return RECORD_ARGS_OK;
		if (key == 'h')
			print_record_help();
		if (key == FLAG_VERSION)
			printf("bidcollect %s\n", bidcollect_version());
		if (key == 'h' || key == FLAG_VERSION)
			return EXIT_SUCCESS;
		why = take_flag(args, printer, classify_flag(key));
		if (why)
			return refuse_flag(printer, index < 0 ? NULL : names + index, key, word,
					   why);
	}
}

/* Under any of its names, the command must not write into it too. */
static bool names_stdout(const char *path)
{
	return !strcmp(path, "-") || !strcmp(path, "/dev/stdout") || !strcmp(path, "/dev/fd/1") ||
	       !strcmp(path, "/proc/self/fd/1");
}

static complaint choose_output(struct record_args *args)
{
	struct bidcollect_opts *opts = &args->opts;

	if (args->config.record_build_id == PERFCONFIG_BUILD_ID_SKIP)
		opts->flags |= BIDCOLLECT_NO_ID_TABLE;
	if (args->no_cache || opts->flags & BIDCOLLECT_NO_ID_TABLE ||
	    args->config.record_build_id == PERFCONFIG_BUILD_ID_NO_CACHE ||
	    (opts->cache_dir && !strcmp(opts->cache_dir, "/dev/null")))
		opts->cache_dir = NULL;
	if (!names_stdout(opts->output_path))
		return NULL;
	opts->output_path = NULL;
	opts->output_fd = STDOUT_FILENO;
	opts->flags |= BIDCOLLECT_TO_FD;
	return isatty(STDOUT_FILENO) ? "-o - writes binary data: send it to a pipe or a file" :
				       NULL;
}

static complaint settle(struct record_args *args)
{
	struct bidcollect_opts *opts = &args->opts;
	complaint why = record_events_finish(&args->events, opts);

	if (opts->frequency && opts->period)
		return "-F and -c cannot be combined";
	if (opts->flags & BIDCOLLECT_USER_ONLY && opts->flags & BIDCOLLECT_KERNEL_ONLY)
		return "--all-user and --all-kernel cannot be combined";
	if ((opts->flags & BOTH_CALLCHAINS) == BOTH_CALLCHAINS)
		return "--user-callchains and --kernel-callchains cannot be combined";
	if (!args->callchains)
		opts->flags &= ~BOTH_CALLCHAINS;
	else if (!(opts->flags & BOTH_CALLCHAINS))
		opts->flags |= BOTH_CALLCHAINS;
	/* As in perf, these pick from all tasks, and a command only sets how long. */
	args->whole_machine |= opts->cpus || args->events.cgroups.len ||
			       opts->flags & BIDCOLLECT_BY_UID;
	opts->pids = buf_items(&args->pids, pid_t);
	opts->nr_pids = buf_count(&args->pids, pid_t);
	return why ?: choose_output(args);
}

int record_args_parse(struct record_args *args, struct printer *printer, int argc, char **argv)
{
	complaint why;
	int status;

	args->opts = (struct bidcollect_opts){
		.sz = sizeof(args->opts),
		.log = print_library_message,
		.log_ctx = printer,
		.on_file = print_file,
		.ctx = printer,
		.output_path = "perf.data",
	};
	status = parse_flags(args, printer, argc, argv);
	if (status != RECORD_ARGS_OK)
		return status;
	if (perfconfig_load(&args->config, &printer->log))
		return log_fail(&printer->log, EXIT_FAILURE, OUT_OF_MEMORY);
	args->opts.cache_dir = args->opts.cache_dir ?: args->config.buildid_dir;
	args->command = optind < argc ? argv + optind : NULL;
	why = settle(args) ?: check_series_flags(&args->opts);
	return why ? log_fail(&printer->log, EXIT_USAGE, "%s", why) : RECORD_ARGS_OK;
}

void record_args_release(struct record_args *args)
{
	record_events_release(&args->events);
	buf_release(&args->pids);
	perfconfig_release(&args->config);
}
