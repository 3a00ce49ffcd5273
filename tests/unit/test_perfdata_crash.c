// SPDX-License-Identifier: BSD-3-Clause
/* The file after a kill or a full disk at every write, as we read it and as stock perf does. */
#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "perfdata/reader.h"
#include "support/cache_lab.h"
#include "support/perfdata_lab.h"

#define PAGE 4096
#define PID 100
#define TRACEPOINT_ID 321
#define NR_BATCHES 4
#define BATCH 40

/* This file replaces pwrite(), which has no argument to carry the disk's state. */
static struct disk {
	long writes_left; /* before the kill; a write counts once for each page. Negative: no limit
			   */
	long failing_write; /* counted from 1; this one alone fails */
	off_t size; /* 0: no limit */
} disk = { .writes_left = -1 };

ssize_t pwrite(int fd, const void *data, size_t len, off_t offset)
{
	if (!disk.writes_left || (disk.size && offset >= disk.size) ||
	    (disk.failing_write && !--disk.failing_write)) {
		errno = ENOSPC;
		return -1;
	}
	if (disk.writes_left > 0) {
		disk.writes_left--;
		len = min_u64(len, PAGE - offset % PAGE);
	}
	return syscall(SYS_pwrite64, fd, data, disk.size ? min_u64(len, disk.size - offset) : len,
		       offset);
}

static void make_tracefs(void)
{
	assert_shell(
		"mkdir -p tracefs/events/lab/tick && cd tracefs/events && "
		"printf '\\tfield: u64 timestamp;\\toffset:0;\\tsize:8;\\tsigned:0;\\n"
		"\\tfield: local_t commit;\\toffset:8;\\tsize:8;\\tsigned:1;\\n"
		"\\tfield: char data;\\toffset:16;\\tsize:4080;\\tsigned:1;\\n' >header_page && "
		"echo >header_event && printf 'name: tick\\nID: %d\\nformat:\\n"
		"\\tfield:unsigned short common_type;\\toffset:0;\\tsize:2;\\tsigned:0;\\n"
		"\\tfield:int common_pid;\\toffset:4;\\tsize:4;\\tsigned:1;\\n\\n"
		"\\tfield:int n;\\toffset:8;\\tsize:4;\\tsigned:1;\\n\\n"
		"print fmt: \"n=%%%%d\", REC->n\\n' >lab/tick/format",
		TRACEPOINT_ID);
}

static struct perfdata_writer *start(int zstd_level)
{
	struct perfdata_event event = tape_event();
	struct perfdata_writer_opts opts = { .path = "perf.data",
					     .zstd_level = zstd_level,
					     .events = &event,
					     .nr_events = 1,
					     .tracefs = "tracefs" };
	struct perfdata_writer *writer;
	struct build_id id = lab_id(1);

	event.name = "lab:tick";
	event.attr.type = PERF_TYPE_TRACEPOINT;
	event.attr.config = TRACEPOINT_ID;
	event.attr.sample_type = PERFDATA_SAMPLE_BASE | PERF_SAMPLE_RAW;
	disk = (struct disk){ .writes_left = -1 };
	assert_int_equal(perfdata_writer_open(&opts, &writer), 0);
	assert_int_equal(perfdata_writer_start(writer), 0);
	assert_int_equal(perfdata_writer_note_mapping(writer, "/bin/lab", &id, false), 0);
	return writer;
}

/* Returns the error of the finish. *@safe is how many samples a checkpoint has vouched for. */
static int record(struct perfdata_writer *writer, int *safe)
{
	*safe = 0;
	for (int n = 0; n < NR_BATCHES * BATCH;) {
		auto_buf struct buf batch = {};

		for (int i = 0; i < BATCH; i++) {
			struct perfdata_origin origin = tape_origin(PID, 1000 + n);
			uint32_t raw[] = { TRACEPOINT_ID, PID, ++n };
			struct perfdata_sample sample = { .period = 1,
							  .raw = raw,
							  .raw_size = sizeof(raw) };

			perfdata_encode_sample(&batch, PERFDATA_SAMPLE_BASE | PERF_SAMPLE_RAW,
					       &origin, &sample);
		}
		perfdata_writer_write(writer, batch.data, batch.len);
		/* The last batch is left to the finish. */
		if (n < NR_BATCHES * BATCH && !perfdata_writer_checkpoint(writer))
			*safe = n;
	}
	return perfdata_writer_finish(writer);
}

/* Returns how many samples the file holds. They must be the first ones, each with its field. */
static int read_back(bool with_perf)
{
	struct tape_log log;
	int count = tape_load("perf.data", PERF_RECORD_SAMPLE, NULL, tape_log_init(&log));

	assert_string_equal(log.text, "");
	if (with_perf)
		assert_shell(
			"perf script -F trace:trace >printed 2>&1; seq -f n=%%g %d | diff -b - printed",
			count);
	return count;
}

static void kill_at_every_write(int zstd_level)
{
	int err = 1, safe;

	lab_need("perf");
	make_tracefs();
	for (long writes = 0; err; writes++) {
		auto_ptr(perfdata_writer_free) struct perfdata_writer *writer = start(zstd_level);

		disk.writes_left = writes;
		err = record(writer, &safe);
		assert_in_range(read_back(true), err ? safe : NR_BATCHES * BATCH,
				NR_BATCHES * BATCH);
	}
	assert_shell("perf buildid-list -i perf.data | grep -q '^0101.* /bin/lab$'");
}

static void test_kill(void **state)
{
	kill_at_every_write(0);
}

static void test_kill_compressed(void **state)
{
	kill_at_every_write(1);
}

static void fill_disk_at_every_size(int zstd_level, int step)
{
	int err = 1, safe, last_count = 0;

	lab_need("perf");
	make_tracefs();
	for (off_t room = 0; err; room += step) {
		auto_ptr(perfdata_writer_free) struct perfdata_writer *writer = start(zstd_level);
		int count;

		disk.size = perfdata_writer_size(writer) + room;
		err = record(writer, &safe);
		assert_true(!err || err == -ENOSPC);
		count = read_back(room / step % 128 == 0);
		assert_int_equal(count, perfdata_writer_samples(writer));
		/* Each sample is kept as soon as there is room for it. */
		assert_in_range(count, last_count, last_count + (zstd_level ? BATCH : 1));
		last_count = count;
	}
	assert_int_equal(last_count, NR_BATCHES * BATCH);
}

static void test_full_disk(void **state)
{
	fill_disk_at_every_size(0, 7);
}

static void test_full_disk_compressed(void **state)
{
	fill_disk_at_every_size(1, 3);
}

/* Where writing is copying, as on btrfs, even an overwrite can fail. */
static void test_any_one_write_fails(void **state)
{
	int err = 1, safe;

	lab_need("perf");
	make_tracefs();
	for (long nth = 1; err; nth++) {
		auto_ptr(perfdata_writer_free) struct perfdata_writer *writer = start(0);

		disk.failing_write = nth;
		err = record(writer, &safe);
		assert_int_equal(err, disk.failing_write ? 0 : -ENOSPC);
		assert_int_equal(read_back(true), perfdata_writer_samples(writer));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		lab_test(test_kill),
		lab_test(test_kill_compressed),
		lab_test(test_full_disk),
		lab_test(test_full_disk_compressed),
		lab_test(test_any_one_write_fails),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
