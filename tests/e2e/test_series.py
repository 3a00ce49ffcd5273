# SPDX-License-Identifier: BSD-3-Clause
"""Running for long: a series of files, the cache's cap, and metrics."""

import re
import subprocess

import pytest

from harness.machine import TOP
from harness.recording import Recording, Summary

pytestmark = pytest.mark.local_only

FILES = """
count_files() { ls | grep -c '^perf.data.[0-9]' || true; }
completed() { [ "$(grep -c completed $DATA.log)" -ge $1 ]; }
switches=0
switch() { kill -USR2 $RECORDER; eventually completed $((switches += 1)); }
"""


def series(lab, **options):
    """The files that are left, oldest first, and the summary."""
    actual, log = lab.outcome("perf.data")
    assert actual == 0, log[-2000:]
    names = sorted(file.name for file in lab.dir.glob("perf.data.[0-9]*"))
    assert all(re.fullmatch(r"perf\.data\.20\d{14}", name) for name in names)
    assert not lab.file("perf.data").exists()
    return [Recording(lab, name, log, **options) for name in names], Summary(log)


def assert_whole(files, summary):
    samples = [sample for file in files for sample in file.samples]
    assert (len(samples), sum(file.lost for file in files)) == (summary.kept, summary.lost)
    assert summary.kept + summary.lost == summary.taken
    assert all(file.lost == file.lost_in_all for file in files)
    assert [s.time for s in samples] == sorted(s.time for s in samples)
    assert all(frame.mapping for sample in samples for frame in sample.user_frames)


def test_each_file_stands_alone(lab):
    app, idle = lab.build("app"), lab.build("idle")
    lab.run(FILES + """
        ./idle touch ready await never & await ready
        ./app 100000 &
        start -a -g --all-cgroups --buildid-all --switch-output=300ms
        eventually completed 3; stop""")
    files, summary = series(lab)
    assert_whole(files, summary)
    assert len(files) >= 4
    for file in files[:3]:
        file.assert_identified(app)
        assert (app.path, app.id) in file.table and file.ids(idle.path) == {idle.id}
        assert file.mappings[0].path.startswith("[kernel") and file.mappings[0].id
        assert file.counts[19], "no CGROUP record"


def test_each_file_names_bpf_programs_and_cgroups(lab):
    lab.build("before", source="filter")
    lab.build("during", source="filter")
    group = lab.dir.name
    lab.run(FILES + f"""
        root=$(findmnt -nfo TARGET -t cgroup2) || skip "cgroup v2 is not mounted"
        mkdir $root/{group} || skip "cannot make a cgroup"
        trap 'kill ${{workers-}} || true; wait; rmdir $root/{group}' EXIT
        work() {{
            sh -c "echo 0 >$root/{group}/cgroup.procs; exec ./$1 0 100000 $1.ready go" &
            workers="${{workers-}} $!"; await $1.ready
        }}
        work before; start -a -e cpu-clock --all-cgroups --switch-output; work during; touch go
        sleep 0.3; switch; sleep 0.3; stop""")
    files, _ = series(lab)
    assert len(files) == 2
    for file in lab.dir.glob("perf.data.[0-9]*"):
        report = lab.perf("report", "-i", file.name, "--stdio", "--sort", "cgroup,comm,sym", "-w",
                          "0,200,20,200")
        named = re.findall(rf"% +/{group} +(\w+) +\[k\] bpf_prog_\w{{16}}_slow_filter", report)
        assert set(named) == {"before", "during"}


def test_no_firing_falls_between_files(lab):
    lab.build("calls", source="calls")
    lab.run("""attempt $DATA bidcollect -v -m 32M -e syscalls:sys_enter_lseek \
               --switch-output=256K ./calls seek 12000""")
    files, summary = series(lab)
    assert_whole(files, summary)
    assert summary.kept == 12000 and len(files) >= 3
    assert all(256 << 10 <= len(file.data) < 400 << 10 for file in files[:-1])


def test_losses_are_told_in_one_file(lab):
    lab.build("app")
    lab.run(FILES + """
        start -a -m 8 --switch-output
        kill -STOP $RECORDER; ./app 500; kill -CONT $RECORDER
        switch; switch; stop""")
    files, summary = series(lab, quiet=False)
    assert_whole(files, summary)
    assert len(files) == 3 and summary.lost


def test_a_file_appears_only_when_complete(lab):
    app = lab.build("app")
    lab.run(FILES + """
        start -a --switch-output=signal
        ./app $WORK; sleep 0.6; [ $(count_files) = 0 ]
        switch; ./app $WORK; stop KILL""")
    files = list(lab.dir.glob("perf.data.[0-9]*"))
    assert len(files) == 1 and not list(lab.dir.glob(".bidcollect*"))
    Recording(lab, files[0].name, "").assert_identified(app)


def test_timestamp_filename_alone_writes_one_file(lab):
    app = lab.build("app")
    lab.run("record --timestamp-filename ./app $WORK")
    (file,), _ = series(lab)
    file.assert_sound()
    file.assert_identified(app)


def test_cap_evicts_only_what_no_kept_file_needs(lab):
    def pad(file):
        file.write_bytes(file.read_bytes() + bytes(30 << 20))

    a, b, c, d = (lab.build(name, "-static", edit=pad) for name in "abcd")
    lab.run(FILES + """
        cached() { ls home/.debug/tmp/$1/*/elf >/dev/null; }
        # The last moments before a switch may go into the next file, which then needs the binary.
        leave_behind() { sleep 0.1; switch; switch; }
        start -a --switch-output --switch-max-files=1 --cache-max-size=88M
        ./a $WORK; eventually cached a; leave_behind
        ./b $WORK; eventually cached b; leave_behind
        ./c $WORK; eventually cached c; ! cached a || fail "a is still there"; switch
        ./a $WORK; eventually cached a; ./d $WORK; stop""")
    (file,), summary = series(lab)
    assert [lab.cached(binary).exists() for binary in (a, b, c, d)] == [True, False, True, False]
    assert list(summary.reasons("not cached")) == [d.path]
    assert sum(f.stat().st_size for f in lab.file("home/.debug").rglob("*")) <= 88 << 20
    file.assert_identified(a)


def test_metrics_agree_with_the_summary(lab):
    lab.build("app")
    lab.run(FILES + """
        start -a -g --switch-output --metrics-file m.prom
        ./app $WORK; switch; eventually grep -qx 'bidcollect_files_total 1' m.prom
        cp m.prom running.prom; stop""")
    _, summary = series(lab)
    promtool = subprocess.check_output([TOP / "scripts/fetch-promtool"], text=True).strip()
    running, final = {}, {}
    for values, name in ((running, "running.prom"), (final, "m.prom")):
        text = lab.read(name)
        subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
        values.update((k, float(v)) for k, v in re.findall(r"^bidcollect_(\S+) (.*)", text, re.M))
    assert (running["recording"], final["recording"], final["files_total"]) == (1, 0, 2)
    assert final["samples_kept_total"] == summary.kept
    assert final["samples_lost_total"] == summary.lost
    assert final['binaries_total{id_source="kernel"}'] == summary.from_kernel
    assert 0 < final["user_stacks_complete_total"] <= final["user_stacks_total"]
    for process in ('{process="loader"}', '{process="helper"}'):
        assert running["resident_memory_bytes" + process] > 1 << 20
        assert 0 < running["cpu_seconds_total" + process] <= final["cpu_seconds_total" + process]


@pytest.mark.parametrize("take", ["mv out taken", "rm -r out"])
def test_a_file_appears_in_the_directory_that_has_the_name_by_then(lab, take):
    app = lab.build("app")
    lab.run(f"""mkdir out; start -a --switch-output -o out/perf.data; ./app $WORK
                {take}; mkdir out; stop; mv out/* .""")
    (file,), _ = series(lab)
    file.assert_identified(app)


def test_a_full_disk_keeps_what_fitted(lab):
    lab.build("calls", source="calls")
    lab.run("""mkdir out; mount -t tmpfs -o size=600K none out
               attempt $DATA bidcollect -v -m 32M -e syscalls:sys_enter_lseek -o out/perf.data \
                   --switch-output=256K ./calls seek 12000
               cp -a out/. .""")
    status, log = lab.outcome("perf.data")
    files = [Recording(lab, file.name, log) for file in lab.dir.glob("perf.data.[0-9]*")]
    summary = Summary(log)
    assert status == 1 and "No space left" in log and not list(lab.dir.glob(".bidcollect*"))
    assert len(files) >= 2 and sum(len(file.samples) for file in files) == summary.kept
    assert summary.lost and summary.kept + summary.lost == summary.taken


def test_metrics_tell_of_a_run_that_never_began(lab):
    lab.run("echo '#!/no/such' >bad; chmod +x bad; record --metrics-file m.prom ./bad")
    assert lab.outcome("perf.data")[0] and "bidcollect_recording 0\n" in lab.read("m.prom")


def test_losing_the_directory_ends_the_recording(lab):
    lab.run("mkdir out; start -a --switch-output -o out/perf.data; rm -r out; stop USR2")
    status, log = lab.outcome("perf.data")
    assert status == 1 and "cannot create /tmp/out/perf.data" in log
    assert Summary(log).kept == 0 and Summary(log).lost == Summary(log).taken


@pytest.mark.parametrize("flags, status, cause", [
    ("--switch-output=10", 2, "expected a time"),
    ("--switch-output=0s", 2, "zero"),
    ("--switch-output=99999999999999d", 2, "too long"),
    ("--switch-max-files=3", 2, "needs --switch-output"),
    ("--switch-output -o -", 2, "not a pipe"),
    ("--switch-output -o /dev/null", 2, "not a regular file"),
    ("--switch-output -o $(printf %0240d 0)", 1, "name too long"),
    ("--cache-max-size=1G --cache-budget=1G", 2, "cannot be combined"),
    ("--metrics-file no/such", 1, "cannot write no/such"),
])
def test_refusal(lab, flags, status, cause):
    lab.run(f"attempt refusal bidcollect {flags} touch ran")
    assert lab.outcome("refusal")[0] == status and cause in lab.outcome("refusal")[1]
    assert not lab.file("ran").exists() and not list(lab.dir.glob("perf.data*"))
