// SPDX-License-Identifier: BSD-3-Clause
#include "collect/map_update.h"

#include <bpf/bpf.h>

#include "base/background.h"
#include "base/cleanup.h"

static void *run(void *arg)
{
	struct map_update *update = arg;

	if (update->value_fd < 0)
		update->err = bpf_map_delete_elem(update->map_fd, &update->key);
	else
		update->err = bpf_map_update_elem(update->map_fd, &update->key, &update->value_fd,
						  0);
	close_fd(&update->value_fd);
	return NULL;
}

void map_update_start(struct map_update *update)
{
	update->running = start_thread(&update->thread, run, update);
	if (!update->running)
		run(update);
}

bool map_update_finished(struct map_update *update)
{
	if (update->running && !pthread_tryjoin_np(update->thread, NULL))
		update->running = false;
	return !update->running;
}

int map_update_wait(struct map_update *update)
{
	if (update->running)
		pthread_join(update->thread, NULL);
	update->running = false;
	return update->err;
}
