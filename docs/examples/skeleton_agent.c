// SPDX-License-Identifier: BSD-3-Clause
/*
 * An agent on the bare skeleton, with libbpf alone. It samples every process for some seconds, and
 * prints each user stack, walked by frame pointers, with a frame on a line: build id, file offset
 * and path. It leaves all clean-up to its exit.
 *
 *	cc skeleton_agent.c $(pkg-config --cflags libbidcollect) -lbpf -o agent && sudo ./agent 5
 */
#define _GNU_SOURCE
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <elf.h>
#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#include <bidcollect/settings.h>
#include <bidcollect/unwind.h>

#include <bidcollect/bidcollect.skel.h>

#define RING_SIZE (4 << 20)
#define GIB (1ULL << 30)

/* What each slot of one CPU holds. */
struct slots {
	struct bidcollect_mapping_record *at[BIDCOLLECT_NO_SLOT + 1];
};

#define must(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s", #condition))

static struct bidcollect_bpf *load(int nr_cpus)
{
	struct bidcollect_settings settings = {
		.page_shift = __builtin_ctz(getpagesize()),
		.address_mask = bidcollect_unwind_address_mask(),
		.nr_rings = 1,
		.wakeup_bytes = RING_SIZE / 4,
		.nr_events = 1,
		.nr_lanes = 1,
		.max_user_frames = 127,
		.count_changes = 1,
	};
	/* Or libbpf would search the modules' BTF too, which takes CAP_SYS_ADMIN. */
	LIBBPF_OPTS(bpf_object_open_opts, opts, .btf_custom_path = "/sys/kernel/btf/vmlinux");
	struct bidcollect_bpf *skel = bidcollect_bpf__open_opts(&opts);
	struct bpf_program *prog;

	must(skel);
	must(getrandom(&settings.key_seed, sizeof(settings.key_seed), 0) > 0);
	skel->rodata->settings = settings;
	bpf_object__for_each_program(prog, skel->obj) bpf_program__set_autoload(prog, false);
	bpf_program__set_autoload(skel->progs.learn, true);
	bpf_program__set_autoload(skel->progs.read_id, true);
	bpf_program__set_autoload(skel->progs.count_unlock, true);
	bpf_program__set_autoload(skel->progs.on_overflow, true);
	must(!bpf_map__set_max_entries(skel->maps.cpus, nr_cpus));
	must(!bpf_map__set_max_entries(skel->maps.tallies, nr_cpus));
	must(!bidcollect_bpf__load(skel));
	return skel;
}

static void run(const struct bpf_program *prog, void *args, size_t size)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts, .ctx_in = args, .ctx_size_in = size);

	must(!bpf_prog_test_run_opts(bpf_program__fd(prog), &opts) && !opts.retval);
}

/* An ELF file that is nothing but a note with this id. */
static int make_test_file(__u64 id)
{
	struct test_file {
		Elf64_Ehdr ehdr;
		Elf64_Phdr phdr;
		Elf64_Nhdr note;
		char name[4];
		__u64 id;
	} file = {
		.ehdr = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
				       ELFDATA2LSB },
			  .e_phoff = sizeof(file.ehdr),
			  .e_phentsize = sizeof(file.phdr),
			  .e_phnum = 1 },
		.phdr = { .p_type = PT_NOTE,
			  .p_offset = offsetof(struct test_file, note),
			  .p_filesz = sizeof(file) - offsetof(struct test_file, note) },
		.note = { sizeof(file.name), sizeof(file.id), NT_GNU_BUILD_ID },
		.name = "GNU",
		.id = id,
	};
	int fd = memfd_create("test", 0);

	must(fd >= 0 && write(fd, &file, sizeof(file)) == sizeof(file));
	return fd;
}

/* Finds the offset from a page's descriptor to its contents: the one that reads our id back. */
static void calibrate(struct bidcollect_bpf *skel)
{
	struct bidcollect_read_id_args args = { .only_locate = 1 };
	struct bidcollect_learn_args learned = {};
	__u64 id, nearest, reach = (__u64)get_phys_pages() * getpagesize() + 4 * GIB;

	must(getrandom(&id, sizeof(id), 0) > 0);
	args.fd = make_test_file(id);
	run(skel->progs.learn, &learned, sizeof(learned));
	run(skel->progs.read_id, &args, sizeof(args));
	nearest = learned.linear_offset ?:
					  (learned.linear_anchor - args.first_page + GIB / 2) & -GIB;
	args.only_locate = 0;
	for (__u64 i = 0; i / 2 * GIB <= reach; i++) {
		args.linear_offset = i % 2 ? nearest + (i + 1) / 2 * GIB : nearest - i / 2 * GIB;
		run(skel->progs.read_id, &args, sizeof(args));
		if (args.id.status == BIDCOLLECT_ID_FOUND &&
		    !memcmp(args.id.data, &id, sizeof(id))) {
			skel->bss->control.linear_offset = args.linear_offset;
			skel->bss->control.read_ids = 1;
			return;
		}
	}
	errx(EXIT_FAILURE, "ids cannot be read on this kernel");
}

static void attach(struct bidcollect_bpf *skel, int nr_cpus)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_freq = 99,
		.freq = 1,
	};

	must(!bidcollect_bpf__attach(skel));
	for (int cpu = 0; cpu < nr_cpus; cpu++) {
		int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, 0);

		if (fd >= 0 || errno != ENODEV) /* or else it is offline */
			must(fd >= 0 &&
			     bpf_program__attach_perf_event(skel->progs.on_overflow, fd));
	}
}

/* The sampled processes choose these, so they must not reach a terminal as they are. */
static void print_name(const char *name)
{
	for (; *name; name++)
		putchar(*name >= ' ' && *name <= '~' ? *name : '?');
	putchar('\n');
}

static void print_sample(const struct bidcollect_sample_record *sample, const struct slots *slots)
{
	const __u64 *frames = (const __u64 *)bidcollect_record_tail(&sample->head) +
			      sample->nr_kernel;
	const __u16 *numbers = (const __u16 *)(frames + sample->nr_user);

	printf("%u ", sample->task.pid);
	print_name(sample->task.comm);
	for (int i = 0; i < sample->nr_user; i++) {
		const struct bidcollect_mapping_record *mapping = slots->at[numbers[i]];
		__u32 size = mapping->id.status == BIDCOLLECT_ID_FOUND ? mapping->id.size : 0;

		printf("\t%s", size ? "" : "-");
		for (__u32 byte = 0; byte < size && byte < BIDCOLLECT_ID_SIZE; byte++)
			printf("%02x", mapping->id.data[byte]);
		printf(" %llx ", frames[i] - mapping->start + mapping->offset);
		print_name(mapping->head.flags & BIDCOLLECT_MAPPING_FILE ?
				   bidcollect_record_tail(&mapping->head) :
				   "//anon");
	}
}

static int take_record(void *ctx, void *data, size_t size)
{
	const struct bidcollect_record *record = data;
	struct slots *slots = (struct slots *)ctx + record->cpu;

	if (record->kind == BIDCOLLECT_RECORD_MAPPING) {
		__u16 slot = ((struct bidcollect_mapping_record *)data)->slot;

		free(slots->at[slot]);
		slots->at[slot] = malloc(size);
		must(slots->at[slot]);
		memcpy(slots->at[slot], data, size);
	} else if (record->kind == BIDCOLLECT_RECORD_SAMPLE) {
		print_sample(data, slots);
	}
	return 0;
}

int main(int argc, char **argv)
{
	int nr_cpus = libbpf_num_possible_cpus(), zero = 0;
	struct bidcollect_bpf *skel = load(nr_cpus);
	struct slots *slots = calloc(nr_cpus, sizeof(*slots));
	int ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, RING_SIZE, NULL);
	struct ring_buffer *reader = ring_buffer__new(ring, take_record, slots, NULL);
	time_t end;

	must(slots && reader);
	must(!bpf_map_update_elem(bpf_map__fd(skel->maps.rings), &zero, &ring, 0));
	calibrate(skel);
	attach(skel, nr_cpus);
	skel->bss->control.sampling = 1;
	fputs("sampling\n", stderr);
	end = time(NULL) + (argc > 1 ? strtol(argv[1], NULL, 10) : 5);
	/* The programs wake a reader only now and then. */
	while (time(NULL) <= end && ring_buffer__consume(reader) >= 0)
		usleep(100000);
	return EXIT_SUCCESS;
}
