// SPDX-License-Identifier: BSD-3-Clause
/*
 * An agent on libbidcollect. It samples every process for some seconds, and prints each stack with
 * a frame on a line: build id, file offset and path.
 *
 *	cc agent.c $(pkg-config --cflags --libs libbidcollect) -o agent && sudo ./agent 5
 */
#include <bidcollect.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* The sampled processes choose these, so they must not reach a terminal as they are. */
static void print_name(const char *name)
{
	for (; *name; name++)
		putchar(*name >= ' ' && *name <= '~' ? *name : '?');
	putchar('\n');
}

static void print_sample(void *ctx, const struct bidcollect_sample *sample)
{
	printf("%d ", sample->pid);
	print_name(sample->comm);
	for (size_t i = 0; i < sample->nr_frames; i++) {
		const struct bidcollect_mapping *mapping = sample->frames[i]->mapping;

		printf("\t%s", mapping->id_size ? "" : "-");
		for (size_t byte = 0; byte < mapping->id_size; byte++)
			printf("%02x", mapping->id[byte]);
		printf(" %" PRIx64 " ", sample->frames[i]->offset);
		print_name(mapping->path);
	}
}

static void print_message(void *ctx, enum bidcollect_log_level level, const char *message)
{
	if (level <= BIDCOLLECT_LOG_WARN)
		fprintf(stderr, "agent: %s\n", message);
}

static int run(struct bidcollect_session *session, long seconds)
{
	struct bidcollect_stats stats = { .sz = sizeof(stats) };
	int err = bidcollect_session_start(session);
	time_t end = time(NULL) + seconds;

	fputs("sampling\n", stderr);
	/* An agent with a loop of its own waits for bidcollect_session_fd() there. */
	while (!err && time(NULL) <= end)
		err = bidcollect_session_poll(session, 100);
	err = bidcollect_session_stop(session);
	bidcollect_session_stats(session, &stats);
	fprintf(stderr, "%" PRIu64 " samples, %" PRIu64 " lost\n", stats.samples_kept,
		stats.samples_lost);
	return err;
}

int main(int argc, char **argv)
{
	struct bidcollect_opts opts = {
		.sz = sizeof(opts),
		.flags = BIDCOLLECT_KERNEL_CALLCHAINS | BIDCOLLECT_USER_CALLCHAINS,
		.log = print_message,
		.frequency = 99,
		.on_sample = print_sample,
	};
	struct bidcollect_session *session;
	int err = bidcollect_session_open(&opts, &session);

	if (!err)
		err = run(session, argc > 1 ? strtol(argv[1], NULL, 10) : 5);
	bidcollect_session_close(session);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
