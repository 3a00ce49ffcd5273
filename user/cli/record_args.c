// SPDX-License-Identifier: BSD-3-Clause
#include "cli/record_args.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <time.h>

#include "cli/number.h"
#include "cli/record_flags.h"
#include "cli/summary.h"

#define MAX_STACK 512
#define MAX_ZSTD_LEVEL 22
#define BOTH_CALLCHAINS (BIDCOLLECT_KERNEL_CALLCHAINS | BIDCOLLECT_USER_CALLCHAINS)

/* The functions that take a flag's value return what is wrong with it, or NULL. */
typedef const char *complaint;

#define OUT_OF_MEMORY "out of memory"

static char *keep_string(struct record_args *args, char *string)
{
	buf_add(&args->strings, &string, sizeof(string));
	if (!args->strings.err)
		return string;
	free(string);
	return NULL;
}

static struct bidcollect_event_opts *event_at(const struct record_args *args, size_t index)
{
	return index < buf_count(&args->events, struct bidcollect_event_opts) ?
		       buf_items(&args->events, struct bidcollect_event_opts) + index :
		       NULL;
}

static complaint add_event(struct record_args *args, const char *spec)
{
	struct bidcollect_event_opts event = { .sz = sizeof(event), .spec = spec };

	buf_add(&args->events, &event, sizeof(event));
	return args->events.err ? OUT_OF_MEMORY : NULL;
}

/* Split here, since -G has an entry for each event. A comma between slashes is part of one. */
static complaint add_events(struct record_args *args, const char *list)
{
	char *spec = keep_string(args, strdup(list));
	bool in_terms = false;

	args->last_list = buf_count(&args->events, struct bidcollect_event_opts);
	for (char *at = spec; at && *at; at++) {
		in_terms ^= *at == '/';
		if (*at != ',' || in_terms)
			continue;
		*at = '\0';
		add_event(args, spec);
		spec = at + 1;
	}
	return spec ? add_event(args, spec) : OUT_OF_MEMORY;
}

static complaint add_filter(struct record_args *args, const char *filter)
{
	struct bidcollect_event_opts *first = event_at(args, args->last_list);
	char *both;

	if (!first)
		return "it must follow the -e that it applies to";
	if (first->filter) {
		if (asprintf(&both, "(%s) && (%s)", first->filter, filter) < 0 ||
		    !keep_string(args, both))
			return OUT_OF_MEMORY;
		filter = both;
	}
	for (size_t i = args->last_list; event_at(args, i); i++)
		event_at(args, i)->filter = filter;
	return NULL;
}

/* As in perf, one cgroup is for all events, and a list has one for each. */
static complaint assign_cgroups(struct record_args *args)
{
	bool for_all = !strchr(args->cgroups, ',');
	char *rest = keep_string(args, strdup(args->cgroups));

	if (!rest || (!event_at(args, 0) && add_event(args, NULL)))
		return OUT_OF_MEMORY;
	for (size_t i = 0; event_at(args, i) && rest; i++)
		event_at(args, i)->cgroup = for_all ? args->cgroups : strsep(&rest, ",");
	return rest && !for_all ? "-G names more cgroups than there are events" : NULL;
}

static complaint add_tasks(struct record_args *args, const char *list, bool threads)
{
	char *rest = keep_string(args, strdup(list));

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

static complaint set_max_stack(struct bidcollect_opts *opts, const char *value)
{
	return set_u32(&opts->max_stack, value, MAX_STACK, "expected from 1 to 512 frames");
}

static complaint set_size(uint64_t *field, const char *value)
{
	return parse_size(value, field) && *field ? NULL :
						    "expected a size such as 500K, 64M or 2G";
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
static bool choose(uint32_t *field, const char *value, const char *const *names)
{
	for (*field = 0; names[*field]; ++*field) {
		if (!strcmp(names[*field], value))
			return true;
	}
	return false;
}

static complaint set_value(struct record_args *args, int key, const char *value)
{
	static const char *const hooks[] = { "auto", "counter", "fentry", "tracepoint", NULL };
	static const char *const sources[] = { "auto", "kernel", "loader", NULL };
	struct bidcollect_opts *opts = &args->opts;

	switch (key) {
	case 'e':
		return add_events(args, value);
	case FLAG_FILTER:
		return add_filter(args, value);
	case 'F':
		opts->frequency = BIDCOLLECT_FREQUENCY_MAX;
		return !strcasecmp(value, "max") ||
				       parse_number(value, 1, INT_MAX, &opts->frequency) ?
			       NULL :
			       "expected a positive number, or max";
	case 'c':
		return parse_number(value, 1, INT64_MAX, &opts->period) ?
			       NULL :
			       "expected a positive number";
	case 'D':
		return parse_number(value, 0, INT_MAX, &opts->delay_ms) ? NULL :
									  "expected milliseconds";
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
	case FLAG_CACHE_BUDGET:
		return set_size(&opts->cache_budget, value);
	case 'k':
		return set_clock(opts, value);
	case 'm':
		return set_ring_size(opts, value);
	case FLAG_HOOKS:
		return choose(&opts->hooks, value, hooks) ?
			       NULL :
			       "expected auto, counter, fentry or tracepoint";
	case FLAG_ID_SOURCE:
		return choose(&opts->id_source, value, sources) ? NULL :
								  "expected auto, kernel or loader";
	default:
		return "this flag of perf record is not supported";
	}
}

static const char **string_for(struct record_args *args, int key)
{
	switch (key) {
	case 'C':
		return &args->opts.cpus;
	case 'G':
		return &args->cgroups;
	case 'o':
		return &args->opts.output_path;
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
		{ FLAG_ALL_CGROUPS, BIDCOLLECT_SAMPLE_CGROUPS },
		{ FLAG_NO_BPF_EVENT, BIDCOLLECT_NO_BPF_NAMES },
		{ FLAG_BUILDID_ALL, BIDCOLLECT_ALL_MAPPINGS },
		{ FLAG_USER_CALLCHAINS, BIDCOLLECT_USER_CALLCHAINS },
		{ FLAG_KERNEL_CALLCHAINS, BIDCOLLECT_KERNEL_CALLCHAINS },
		{ 'B', BIDCOLLECT_NO_ID_TABLE },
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

static complaint choose_output(struct record_args *args)
{
	struct bidcollect_opts *opts = &args->opts;

	if (args->config.record_build_id == PERFCONFIG_BUILD_ID_SKIP)
		opts->flags |= BIDCOLLECT_NO_ID_TABLE;
	if (args->no_cache || opts->flags & BIDCOLLECT_NO_ID_TABLE ||
	    args->config.record_build_id == PERFCONFIG_BUILD_ID_NO_CACHE ||
	    (opts->cache_dir && !strcmp(opts->cache_dir, "/dev/null")))
		opts->cache_dir = NULL;
	if (strcmp(opts->output_path, "-") != 0)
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
	complaint why = args->cgroups ? assign_cgroups(args) : NULL;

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
	args->whole_machine |= opts->cpus || args->cgroups || opts->flags & BIDCOLLECT_BY_UID;
	opts->pids = buf_items(&args->pids, pid_t);
	opts->nr_pids = buf_count(&args->pids, pid_t);
	for (size_t i = 0; event_at(args, i); i++)
		buf_add(&args->event_pointers, &(void *){ event_at(args, i) }, sizeof(void *));
	opts->events = (void *)args->event_pointers.data;
	opts->nr_events = buf_count(&args->event_pointers, void *);
	return why ?: args->event_pointers.err ? OUT_OF_MEMORY : choose_output(args);
}

int record_args_parse(struct record_args *args, struct printer *printer, int argc, char **argv)
{
	complaint why;
	int status;

	args->opts = (struct bidcollect_opts){
		.sz = sizeof(args->opts),
		.log = print_library_message,
		.log_ctx = printer,
		.output_path = "perf.data",
	};
	status = parse_flags(args, printer, argc, argv);
	if (status != RECORD_ARGS_OK)
		return status;
	if (perfconfig_load(&args->config, &printer->log))
		return log_fail(&printer->log, EXIT_FAILURE, OUT_OF_MEMORY);
	args->opts.cache_dir = args->opts.cache_dir ?: args->config.buildid_dir;
	args->command = optind < argc ? argv + optind : NULL;
	why = settle(args);
	return why ? log_fail(&printer->log, EXIT_USAGE, "%s", why) : RECORD_ARGS_OK;
}

void record_args_release(struct record_args *args)
{
	for (size_t i = 0; i < buf_count(&args->strings, char *); i++)
		free(buf_items(&args->strings, char *)[i]);
	buf_release(&args->strings);
	buf_release(&args->events);
	buf_release(&args->event_pointers);
	buf_release(&args->pids);
	perfconfig_release(&args->config);
}
