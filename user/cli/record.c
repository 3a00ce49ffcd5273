// SPDX-License-Identifier: BSD-3-Clause
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/record_args.h"
#include "cli/summary.h"
#include "cli/workload.h"

#define PROGRESS_NS (200 * NSEC_PER_MSEC)

DEFINE_AUTO(struct bidcollect_session, bidcollect_session_close)

static volatile sig_atomic_t told_to_stop;

static void note_signal(int number)
{
	if (number != SIGCHLD)
		told_to_stop = 1;
}

/* The command has been forked, and so keeps the signal handling and limits that we were given. */
static void prepare_process(void)
{
	struct sigaction action = { .sa_handler = note_signal,
				    .sa_flags = SA_RESTART | SA_NOCLDSTOP };
	struct sigaction hangup;
	struct rlimit files;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGCHLD, &action, NULL);
	/* Under nohup it stays ignored. */
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Each CPU or thread takes a descriptor for each event. */
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

/* A signal that slips in before the wait is noticed at the session's next tick. */
static void run(struct printer *printer, struct bidcollect_session *session,
		struct workload *workload)
{
	uint64_t start = now_ns(), shown = start;

	log_debug(&printer->log, "recording");
	while (!told_to_stop && !workload_reap(workload) && !bidcollect_session_poll(session, -1)) {
		if (now_ns() - shown < PROGRESS_NS)
			continue;
		shown = now_ns();
		print_progress(printer, session, shown - start);
	}
	clear_status(printer);
}

static int record(struct printer *printer, const struct bidcollect_opts *opts,
		  struct workload *workload)
{
	auto_ptr(bidcollect_session_close) struct bidcollect_session *session = NULL;
	int err;

	if (bidcollect_session_open(opts, &session) || bidcollect_session_start(session))
		return EXIT_FAILURE;
	if (workload_run(workload, &printer->log))
		return workload->status;
	run(printer, session, workload);
	err = bidcollect_session_stop(session);
	workload_terminate(workload, &printer->log);
	print_summary(printer, session, opts->output_path ?: "the pipe");
	/* A reader that has seen enough is no failure. */
	return err && err != -EPIPE ? EXIT_FAILURE : workload->status;
}

/* For the file's header. Readers expect a program, a subcommand, and then the flags. */
static const char **describe_command(int argc, char **argv)
{
	const char **words = calloc(argc + 2, sizeof(*words));

	if (!words)
		return NULL;
	words[0] = program_invocation_name;
	words[1] = "record";
	memcpy(words + 2, argv + 1, (argc - 1) * sizeof(*words));
	return words;
}

int cmd_record(struct printer *printer, int argc, char **argv)
{
	auto_free const char **words = describe_command(argc, argv);
	auto_workload struct workload workload = NO_WORKLOAD;
	auto_record_args struct record_args args = {};
	struct bidcollect_opts *opts = &args.opts;
	int status = record_args_parse(&args, printer, argc, argv);

	if (status != RECORD_ARGS_OK)
		return status;
	if (args.command &&
	    workload_fork(&workload, args.command, opts->flags & BIDCOLLECT_TO_FD, &printer->log))
		return workload.status;
	if (args.command && !args.whole_machine && !opts->nr_pids) {
		opts->pids = &workload.pid;
		opts->nr_pids = 1;
		opts->flags |= BIDCOLLECT_FROM_EXEC;
	}
	opts->argv = words;
	prepare_process();
	return record(printer, opts, &workload);
}
