// SPDX-License-Identifier: BSD-3-Clause
#include "collect/keeper_job.h"
#include "store/binary.h"

#include <errno.h>
#include <string.h>

static const struct {
	void (*hold)(struct job *job);
	void (*keep)(struct job *job);
} steps[] = {
	[KEEPER_FILE] = { job_hold_file, job_keep_file },
	[KEEPER_VDSO] = { job_hold_vdso, job_keep_vdso },
	[KEEPER_MODULE] = { job_hold_module, job_keep_module },
	[KEEPER_KALLSYMS] = { NULL, job_keep_kallsyms },
	[KEEPER_JIT] = { job_hold_perf_map, job_keep_perf_map },
};

struct job *job_new(struct job_context *context, const struct keeper_request *request)
{
	size_t path_size = strlen(request->path) + 1;
	struct job *job = malloc(sizeof(*job) + path_size);

	if (!job)
		return NULL;
	*job = (struct job){
		.context = context,
		.request = *request,
		.fd = -1,
		.dir_fd = -1,
		.wait_fd = -1,
		.table.fd = -1,
	};
	job->request.path = memcpy(job->path, request->path, path_size);
	job->request.id_only |= !context->cache_dir && request->kind != KEEPER_JIT;
	return job;
}

static void hold(struct job *job)
{
	job->state = job->request.want_table ? JOB_NEEDS_TABLE : JOB_HELD;
	if (steps[job->request.kind].hold)
		steps[job->request.kind].hold(job);
	if (job->state != JOB_DONE && !job->settled && job->request.id_only)
		job_settle(job, KEEPER_SKIPPED);
}

void job_step(struct job *job)
{
	if (job->state == JOB_NEW) {
		hold(job);
	} else if (job->state == JOB_NEEDS_TABLE) {
		job_make_table(job);
		job->state = JOB_HELD;
	} else {
		job_save_table(job);
		if (!job->settled)
			steps[job->request.kind].keep(job);
	}
	if (job->state == JOB_HELD && job->settled && !job->unsaved_table.len)
		job_end(job, job->outcome);
}

unsigned int job_held_fds(const struct job *job)
{
	return (job->fd >= 0) + (job->dir_fd >= 0) + (job->wait_fd >= 0);
}

void job_end(struct job *job, enum keeper_outcome outcome)
{
	/* Closing can hang too, so it happens here and not where the job is freed. */
	close_fd(&job->fd);
	close_fd(&job->dir_fd);
	close_fd(&job->wait_fd);
	job_drop_unsaved_table(job);
	job->outcome = outcome;
	job->state = JOB_DONE;
}

void job_settle(struct job *job, enum keeper_outcome outcome)
{
	job->outcome = outcome;
	job->settled = true;
}

void job_abort(struct job *job, int err)
{
	job->id_status = KEEPER_ID_ERROR;
	job->table.status = KEEPER_TABLE_ERROR;
	job->err = job->table_err = err;
	job_end(job, KEEPER_ERROR);
}

static enum keeper_outcome outcome_of(int result)
{
	switch (result) {
	case STORE_ADDED:
		return KEEPER_CACHED;
	case STORE_PRESENT:
		return KEEPER_ALREADY_CACHED;
	case STORE_CLASH:
		return KEEPER_CLASH;
	case -EFBIG:
		return KEEPER_OVER_BUDGET;
	case -ENOSPC:
	case -EDQUOT:
		return KEEPER_DISK_FULL;
	case -ESTALE:
		return KEEPER_CHANGED;
	default:
		return KEEPER_ERROR;
	}
}

void job_end_stored(struct job *job, int result)
{
	if (result == STORE_PRESENT)
		store_touch(job->context->store, job->id.size ? &job->id : &job->request.id);
	job->err = result;
	job_end(job, outcome_of(result));
}

static enum keeper_id_status id_status_of(int err)
{
	switch (err) {
	case 0:
		return KEEPER_ID_FOUND;
	case -ENOEXEC:
		return KEEPER_ID_NOT_ELF;
	case -ENODATA:
		return KEEPER_ID_NO_NOTE;
	default:
		return KEEPER_ID_ERROR;
	}
}

void job_set_id_status(struct job *job, int err)
{
	job->id_status = id_status_of(err);
	if (job->id_status == KEEPER_ID_ERROR)
		job->err = err;
}

int job_context_store(struct job_context *context, struct store **store)
{
	int err = 0;

	pthread_mutex_lock(&context->store_lock);
	if (!context->store)
		err = store_open(&context->store, context->cache_dir, context->budget);
	if (!err && context->capped && !context->cap.store)
		cache_cap_init(&context->cap, context->store);
	*store = context->store;
	pthread_mutex_unlock(&context->store_lock);
	return err;
}

struct store *job_store(struct job *job)
{
	struct store *store;
	int err = job_context_store(job->context, &store);

	if (err)
		job_end_stored(job, err);
	else if (job->context->capped)
		cache_cap_pin(&job->context->cap,
			      job->request.id.size ? &job->request.id : &job->id,
			      job->request.generation);
	return store;
}
