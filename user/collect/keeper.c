// SPDX-License-Identifier: BSD-3-Clause
/* The caller's side of the keeper: it accounts for the replies that are owed. */
#include "collect/keeper.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "collect/keeper_spawn.h"
#include "collect/keeper_wire.h"

#define MAX_OPEN_REQUESTS 32768
#define FINISH_POLL_MS 50
#define FINISH_IDLE_NS NSEC_PER_SEC
#define FINISH_TOTAL_NS (30 * NSEC_PER_SEC)

/* Keyed by a serial number, which stands in for the cookie on the wire: cookies may repeat. */
struct open_request {
	struct hash_node node;
	uint64_t cookie;
	enum keeper_kind kind;
	bool owes_id;
	bool owes_table;
};

struct keeper {
	const struct logger *log;
	struct keeper_child child;
	struct wire wire;
	uint64_t last_serial;
	struct hash open;
	struct buf replies;
	size_t replies_taken;
};

int keeper_start(struct keeper **out, const struct keeper_opts *opts)
{
	auto_ptr(keeper_close) struct keeper *keeper = malloc(sizeof(*keeper));
	int socket, err;

	if (!keeper)
		return -ENOMEM;
	*keeper = (struct keeper){
		.log = opts->log,
		.child.pidfd = -1,
		.wire = { .socket = -1, .epoll = -1 },
	};
	socket = keeper_spawn(&keeper->child, opts);
	err = socket < 0 ? socket : wire_open(&keeper->wire, socket);
	if (err)
		return log_errno(opts->log, err, "cannot start the process that caches binaries");
	*out = take_ptr(keeper);
	return 0;
}

int keeper_fd(const struct keeper *keeper)
{
	return keeper->wire.epoll;
}

pid_t keeper_pid(const struct keeper *keeper)
{
	return keeper->child.pid;
}

static int send_request(struct keeper *keeper, const struct keeper_request *request,
			uint64_t serial)
{
	struct wire_request packet = { .request = *request };
	const char *path = request->path ?: "";
	size_t len = strnlen(path, sizeof(packet.path) - 1);

	packet.request.cookie = serial;
	memcpy(packet.path, path, len);
	return wire_send(&keeper->wire, &packet, offsetof(struct wire_request, path) + len + 1);
}

int keeper_submit(struct keeper *keeper, const struct keeper_request *request)
{
	struct open_request *open;
	int err;

	if (request->kind > KEEPER_JIT || request->id.size > BUILD_ID_MAX ||
	    (request->want_table && !keeper_replies_with_id(request->kind)))
		return -EINVAL;
	if (keeper->wire.socket < 0)
		return -EPIPE;
	if (keeper->open.count >= MAX_OPEN_REQUESTS)
		return -ENOBUFS;
	open = malloc(sizeof(*open));
	if (!open)
		return -ENOMEM;
	*open = (struct open_request){
		.cookie = request->cookie,
		.kind = request->kind,
		.owes_id = keeper_replies_with_id(request->kind),
		.owes_table = request->want_table,
	};
	err = hash_add(&keeper->open, &open->node, ++keeper->last_serial);
	if (!err) {
		err = send_request(keeper, request, keeper->last_serial);
		if (err)
			hash_remove(&keeper->open, &open->node);
	}
	if (err)
		free(open);
	return err;
}

static void answer(struct keeper *keeper, struct open_request *open, struct keeper_reply reply)
{
	reply.cookie = open->cookie;
	reply.kind = open->kind;
	if (reply.stage != KEEPER_STAGE_TABLE)
		reply.table.fd = -1;
	buf_add(&keeper->replies, &reply, sizeof(reply));
	if (keeper->replies.err)
		close_fd(&reply.table.fd);
	open->owes_id = false;
	open->owes_table &= reply.stage == KEEPER_STAGE_ID;
	if (reply.stage == KEEPER_STAGE_DONE) {
		hash_remove(&keeper->open, &open->node);
		free(open);
	}
}

/* Answers all that is open in the helper's stead: with @err, or as stuck if that is 0. */
static void give_up(struct keeper *keeper, int err)
{
	const struct keeper_reply id = {
		.stage = KEEPER_STAGE_ID,
		.id_status = err ? KEEPER_ID_ERROR : KEEPER_ID_STUCK,
		.err = err,
	};
	const struct keeper_reply table = {
		.stage = KEEPER_STAGE_TABLE,
		.table = { .status = err ? KEEPER_TABLE_ERROR : KEEPER_TABLE_STUCK, .fd = -1 },
		.err = err,
	};
	const struct keeper_reply done = {
		.stage = KEEPER_STAGE_DONE,
		.outcome = err ? KEEPER_ERROR : KEEPER_STUCK,
		.err = err,
	};

	wire_hang_up(&keeper->wire);
	hash_for_each(&keeper->open, node) {
		struct open_request *open = container_of(node, struct open_request, node);

		if (open->owes_id)
			answer(keeper, open, id);
		if (open->owes_table)
			answer(keeper, open, table);
		answer(keeper, open, done);
	}
}

static void take_reply(struct keeper *keeper, struct keeper_reply *reply, int fd)
{
	struct hash_node *node = hash_find(&keeper->open, reply->cookie);

	reply->table.fd = fd;
	if (reply->stage == KEEPER_STAGE_TABLE && reply->table.status == KEEPER_TABLE_READY &&
	    fd < 0) {
		reply->table.status = KEEPER_TABLE_ERROR;
		reply->err = -EMFILE;
	}
	if (node)
		answer(keeper, container_of(node, struct open_request, node), *reply);
	else
		close_fd(&fd);
}

/* Stops after a table: in the socket, the others take up none of our descriptors. */
static void exchange(struct keeper *keeper)
{
	struct keeper_reply reply;
	int len, fd;

	if (keeper->wire.socket < 0)
		return;
	wire_flush(&keeper->wire);
	while ((len = wire_receive_with(&keeper->wire, &reply, sizeof(reply), &fd)) > 0) {
		take_reply(keeper, &reply, fd);
		if (fd >= 0)
			break;
	}
	if (len < 0) {
		log_warn(keeper->log,
			 "the process that caches binaries died: no more will be kept");
		give_up(keeper, len);
	}
}

bool keeper_next(struct keeper *keeper, struct keeper_reply *reply)
{
	if (keeper->replies_taken == buf_count(&keeper->replies, *reply)) {
		buf_release(&keeper->replies);
		keeper->replies_taken = 0;
		exchange(keeper);
	}
	if (!keeper->replies.len)
		return false;
	*reply = buf_items(&keeper->replies, struct keeper_reply)[keeper->replies_taken++];
	return true;
}

/* A helper that copies, unpacks or even waits for a slow disk uses some; a hung one uses none. */
static uint64_t helper_cpu_ns(const struct keeper *keeper)
{
	clockid_t clock;

	return clock_getcpuclockid(keeper->child.pid, &clock) ? 0 : clock_ns(clock);
}

static void wait_while_busy(struct keeper *keeper)
{
	struct pollfd ready = { .fd = keeper->wire.epoll, .events = POLLIN };
	uint64_t start = now_ns(), last_progress = start, last_cpu = 0, last_len = 0;

	for (exchange(keeper); keeper->open.count; exchange(keeper)) {
		uint64_t now = now_ns(), cpu = helper_cpu_ns(keeper);

		if (cpu != last_cpu || keeper->replies.len != last_len)
			last_progress = now;
		last_cpu = cpu;
		last_len = keeper->replies.len;
		if (now - last_progress > FINISH_IDLE_NS || now - start > FINISH_TOTAL_NS)
			break;
		poll(&ready, 1, FINISH_POLL_MS);
	}
}

void keeper_finish(struct keeper *keeper)
{
	const struct wire_request finish = { .finish = true };

	if (keeper->open.count) {
		wire_send(&keeper->wire, &finish, offsetof(struct wire_request, path));
		wait_while_busy(keeper);
	}
	give_up(keeper, 0);
	keeper_kill(&keeper->child);
}

void keeper_close(struct keeper *keeper)
{
	struct keeper_reply reply;

	if (!keeper)
		return;
	give_up(keeper, 0);
	while (keeper_next(keeper, &reply))
		close_fd(&reply.table.fd);
	keeper_kill(&keeper->child);
	wire_close(&keeper->wire);
	hash_release(&keeper->open);
	buf_release(&keeper->replies);
	free(keeper);
}

const char *keeper_id_status_text(enum keeper_id_status status)
{
	static const char *const texts[] = {
		[KEEPER_ID_FOUND] = "has a build id",
		[KEEPER_ID_NOT_ELF] = "not an ELF file",
		[KEEPER_ID_NO_NOTE] = "no build-id note",
		[KEEPER_ID_GONE] = "gone before it could be read",
		[KEEPER_ID_CHANGED] = "changed before it could be read",
		[KEEPER_ID_TOO_FRESH] = "written too recently to rule out a change",
		[KEEPER_ID_STUCK] = "its file system did not answer",
		[KEEPER_ID_ERROR] = "could not be read",
	};

	return status < ARRAY_SIZE(texts) ? texts[status] : "unknown";
}

const char *keeper_table_status_text(enum keeper_table_status status)
{
	static const char *const texts[] = {
		[KEEPER_TABLE_READY] = "has an unwind table",
		[KEEPER_TABLE_NO_DATA] = "no unwind information",
		[KEEPER_TABLE_FOREIGN] = "32-bit, or for another machine",
		[KEEPER_TABLE_TOO_LARGE] = "too much unwind information",
		[KEEPER_TABLE_GONE] = "gone before it could be read",
		[KEEPER_TABLE_CHANGED] = "changed before it could be read",
		[KEEPER_TABLE_TOO_FRESH] = "written too recently to rule out a change",
		[KEEPER_TABLE_STUCK] = "a file system did not answer",
		[KEEPER_TABLE_ERROR] = "could not be read",
	};

	return status < ARRAY_SIZE(texts) ? texts[status] : "unknown";
}

const char *keeper_outcome_text(enum keeper_outcome outcome)
{
	static const char *const texts[] = {
		[KEEPER_CACHED] = "cached",
		[KEEPER_ALREADY_CACHED] = "already cached",
		[KEEPER_SKIPPED] = "nothing to keep",
		[KEEPER_CLASH] = "a different file with the same build id was cached first",
		[KEEPER_OVER_BUDGET] = "over the size budget",
		[KEEPER_DISK_FULL] = "the disk is nearly full",
		[KEEPER_GONE] = "gone before it could be copied",
		[KEEPER_CHANGED] = "changed before it could be copied",
		[KEEPER_STUCK] = "a file system did not answer",
		[KEEPER_ERROR] = "could not be copied",
	};

	return outcome < ARRAY_SIZE(texts) ? texts[outcome] : "unknown";
}
