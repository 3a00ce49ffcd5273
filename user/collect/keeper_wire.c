// SPDX-License-Identifier: BSD-3-Clause
#include "collect/keeper_wire.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

int wire_open(struct wire *wire, int socket)
{
	struct epoll_event event = { .events = EPOLLIN };

	*wire = (struct wire){ .socket = socket, .epoll = epoll_create1(EPOLL_CLOEXEC) };
	return wire->epoll < 0 || epoll_ctl(wire->epoll, EPOLL_CTL_ADD, socket, &event) ? -errno :
											  0;
}

void wire_hang_up(struct wire *wire)
{
	/* Closing is not enough while a child of ours has the socket too. */
	if (wire->socket >= 0)
		epoll_ctl(wire->epoll, EPOLL_CTL_DEL, wire->socket, NULL);
	close_fd(&wire->socket);
	buf_release(&wire->backlog);
	wire->backlog_sent = 0;
}

void wire_close(struct wire *wire)
{
	wire_hang_up(wire);
	close_fd(&wire->epoll);
}

static void watch_output(struct wire *wire, bool on)
{
	struct epoll_event event = { .events = EPOLLIN | (on ? EPOLLOUT : 0) };

	if (on != wire->watching_output &&
	    !epoll_ctl(wire->epoll, EPOLL_CTL_MOD, wire->socket, &event))
		wire->watching_output = on;
}

void wire_flush(struct wire *wire)
{
	struct buf *backlog = &wire->backlog;

	while (wire->backlog_sent < backlog->len) {
		const char *next = backlog->data + wire->backlog_sent;
		uint32_t len;

		memcpy(&len, next, sizeof(len));
		if (send(wire->socket, next + sizeof(len), len, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
			break;
		wire->backlog_sent += sizeof(len) + len;
	}
	if (wire->backlog_sent > backlog->len / 2) {
		backlog->len -= wire->backlog_sent;
		memmove(backlog->data, backlog->data + wire->backlog_sent, backlog->len);
		wire->backlog_sent = 0;
	}
	watch_output(wire, backlog->len);
}

int wire_send(struct wire *wire, const void *packet, uint32_t len)
{
	char *slot = buf_extend(&wire->backlog, sizeof(len) + len);

	if (!slot)
		return -ENOMEM;
	memcpy(mempcpy(slot, &len, sizeof(len)), packet, len);
	wire_flush(wire);
	return 0;
}

int wire_receive(struct wire *wire, void *packet, size_t size)
{
	ssize_t len = recv(wire->socket, packet, size, MSG_DONTWAIT);

	if (len < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	return len > 0 ? len : -EPIPE;
}
