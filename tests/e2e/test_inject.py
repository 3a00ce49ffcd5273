# SPDX-License-Identifier: BSD-3-Clause
"""`bidcollect inject` on what stock perf records, read back by stock perf."""

import os

import pytest

from harness.perfdata import PerfData
from harness.toolbox import PERF_RECORD, build_chain, id_list, pairs
from harness.toolbox import perf_at_hand  # noqa: F401

MODES = ["-b", "--buildid-all", "-B", "--mmap2-buildid-all"]
SCRIPT = ("script", "-F", "comm,tid,time,ip,sym,dso", "-i")


def ids_of(lab, path):
    return id_list(lab.perf("buildid-list", "-i", path))


@pytest.mark.parametrize("mode", MODES)
def test_file(lab, mode):
    chain, middle = build_chain(lab)
    idle = lab.library("idle", "-nostartfiles")
    lab.run(f"""
        {PERF_RECORD} -o in.data env LD_PRELOAD=/tmp/idle.so ./chain $WORK /tmp/middle.so
        attempt inject bidcollect inject {mode} -i in.data -o out.data
        perf buildid-list -k >kernel
    """)
    assert lab.outcome("inject") == (0, "")
    listed, out = ids_of(lab, "out.data"), PerfData(lab.file("out.data"))
    assert pairs(chain, middle) <= listed
    assert (pairs(idle) <= listed) == ("all" in mode)
    assert {m.id for m in out.mappings if m.path == middle.path} == \
        {middle.id if mode in ("-B", "--mmap2-buildid-all") else None}
    if "all" in mode:
        assert (lab.read("kernel").strip(), "[kernel.kallsyms]") in listed
        assert "[vdso]" in {path for _, path in listed}
    assert lab.perf(*SCRIPT, "out.data") == lab.perf(*SCRIPT, "in.data")
    assert lab.file("out.data").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("compression", ["", "-z"])
def test_pipeline(lab, mode, compression):
    chain, middle = build_chain(lab)
    lab.run(f"""
        {PERF_RECORD} {compression} -o - ./chain $WORK /tmp/middle.so |
            attempt inject bidcollect inject {mode} | tee piped.data |
            attempt report perf report -i - --stdio >report
        bidcollect buildid-cache -a piped.data --with-hits >added
        rm chain middle.so
    """)
    assert lab.outcome("inject") == lab.outcome("report") == (0, "")
    # The second time, only the ids can lead perf to the names.
    for text in lab.read("report"), lab.perf(*SCRIPT, "piped.data"):
        assert "burn_chain" in text and "hop_middle" in text
    assert pairs(chain) <= ids_of(lab, "piped.data")
    assert f"OK   {middle.id} {middle.path}" in lab.read("added")


def test_stream_is_passed_on_before_it_ends(lab):
    lab.build("app")
    lab.run(f"""
        {PERF_RECORD} -m 2 -o - ./app $WORK await go | bidcollect inject -b >out.data &
        eventually grep -q /tmp/app out.data
        touch go
        wait
    """)
    assert "burn_app" in lab.perf(*SCRIPT, "out.data")


def test_reader_that_leaves_ends_it_quietly(lab):
    lab.build("app")
    lab.run(f"""
        {PERF_RECORD} -o in.data ./app $((5 * WORK))
        attempt inject bidcollect inject -b -i in.data | head -c 1 >/dev/null
    """)
    assert lab.outcome("inject") == (0, "")


@pytest.mark.parametrize("compression", ["", "-z"])
def test_conversions(lab, compression):
    app = lab.build("app")
    lab.run(f"""
        {PERF_RECORD} {compression} -e syscalls:sys_enter_prctl -o in.data ./app $WORK
        cat in.data | bidcollect inject -B -o file.data
        bidcollect inject -b -i in.data >pipe.data
        cat pipe.data | bidcollect inject -o back.data
        bidcollect buildid-list -i back.data >listed
    """)
    fields = ("script", "-F", "comm,tid,time,event,trace,ip,sym", "-i")
    expected = lab.perf(*fields, "in.data", quiet=False)
    assert "option: 0x0000000f" in expected
    for path in "file.data", "pipe.data", "back.data":
        assert lab.perf(*fields, path, quiet=False) == expected
    assert pairs(app) <= id_list(lab.read("listed")) & ids_of(lab, "file.data")


@pytest.mark.parametrize("mode", ["-b", "-B"])
def test_vdso_keeps_its_names(lab, mode):
    lab.build("app")
    lab.run(f"""
        {PERF_RECORD} -o in.data ./app clock $WORK
        bidcollect inject {mode} -i in.data -o out.data
    """)
    assert "[vdso]" in dict(PerfData(lab.file("out.data")).table)
    assert lab.perf(*SCRIPT, "out.data") == lab.perf(*SCRIPT, "in.data")
    assert lab.file("home/.debug/[vdso]").exists()


@pytest.mark.parametrize("replace", ["mv", "cp"])
def test_two_builds_under_one_path(lab, replace):
    """perf's clock and the file's times are all that tell an overwritten file from its past."""
    lab.build("first", path="app")
    second = lab.build("second")
    lab.run(f"""
        {PERF_RECORD} -o in.data sh -c "./app $WORK; {replace} second app; ./app $WORK"
        attempt inject bidcollect inject -b -i in.data -o out.data
    """)
    status, log = lab.outcome("inject")
    assert status == 0 and "/tmp/app: no build id" in log
    out = PerfData(lab.file("out.data"))
    runs = sorted((m.pid, m.id) for m in out.mappings if m.path == "/tmp/app")
    assert [build_id for _, build_id in runs] == [None, second.id]
    assert "/tmp/app" not in dict(out.table)


def test_container_is_read_in_its_namespace(lab):
    outside, inside = lab.build("outside", path="root/app"), lab.build("inside", path="image/app")
    lab.run(f"""
        unshare -m sh -c "mount --bind image root; exec root/app touch ready await go $WORK \\
            touch worked await end" &
        await ready
        {PERF_RECORD} -a -o in.data sh -c "root/app $WORK; touch go; until [ -e worked ]; do
            sleep 0.02; done"
        bidcollect inject -b -i in.data -o out.data
        bidcollect buildid-cache -a out.data >added || true
        touch end
        wait
        rm -r root image
    """)
    out = PerfData(lab.file("out.data"))
    assert {m.id for m in out.mappings if m.path == outside.path} == {outside.id, inside.id}
    lines = lab.perf("script", "-G", "-F", "comm,ip,sym", "-i", "out.data").splitlines()
    names = {(line.split()[0], line.split()[-1]) for line in lines if "burn_" in line}
    assert names == {("inside", "burn_inside"), ("outside", "burn_outside")}


def test_another_machine_gives_no_id(lab):
    lab.build("app")
    lab.run(f"""
        unshare -u sh -c "hostname elsewhere; {PERF_RECORD} -o in.data ./app $WORK"
        attempt inject bidcollect inject --buildid-all -i in.data -o out.data
    """)
    assert "/tmp/app: no build id: it was recorded on another machine" in lab.outcome("inject")[1]
    assert not PerfData(lab.file("out.data")).table


def test_known_ids(lab):
    lab.build("app")
    lab.run(f"""
        {PERF_RECORD} -o in.data ./app $WORK
        printf 'c0ffee0123 /tmp/app\\r\\n' >ids
        bidcollect inject -b --known-build-ids file://ids -i in.data -o out.data
        attempt odd bidcollect inject -b --known-build-ids 'abc /tmp/app' -i in.data -o odd.data
    """)
    assert ("c0ffee0123", "/tmp/app") in ids_of(lab, "out.data")
    assert lab.outcome("odd")[0] == 2 and not lab.file("odd.data").exists()


@pytest.mark.parametrize("options", ["", "-z", "-e syscalls:sys_enter_prctl"])
def test_killed_perf_is_repaired(lab, options):
    app = lab.build("app")
    lab.run(f"""
        {PERF_RECORD} {options} -m 2 -o in.data ./app $((3 * WORK)) touch worked await end &
        await worked
        kill -KILL $!
        wait || true
        touch end
        attempt inject bidcollect inject -b -i in.data -o out.data
    """)
    status, log = lab.outcome("inject")
    assert status == 0 and "cut short" in log
    assert "burn_app" in lab.perf(*SCRIPT, "out.data")
    assert pairs(app) <= ids_of(lab, "out.data")


def test_own_recordings(lab):
    app = lab.build("app")
    lab.run("""
        bidcollect -q -F $RATE -g -z -o - ./app $WORK | bidcollect inject -b >piped.data
        start -g -a
        ./app $WORK
        eventually sh -c 'perf script -F comm -i perf.data 2>/dev/null | grep -qw app'
        stop KILL
        attempt inject bidcollect inject -b -o repaired.data -i perf.data
    """)
    assert lab.outcome("inject") == (0, "")
    assert (app.path, app.id) in PerfData(lab.file("repaired.data")).table
    assert "burn_app" in lab.perf(*SCRIPT, "piped.data")


def test_full_disk_leaves_no_output(lab):
    lab.build("app")
    lab.run(f"""
        {PERF_RECORD} -o in.data ./app $WORK
        mount -t tmpfs -o size=8k none scratch
        attempt inject bidcollect inject -b -i in.data -o scratch/out.data
        ls -A scratch >left
    """)
    status, log = lab.outcome("inject")
    assert status == 1 and os.strerror(28) in log and not lab.read("left")


def test_needs_no_privilege_and_minds_the_owner(lab):
    app = lab.build("app")
    lab.run(f"""
        {PERF_RECORD} -o in.data ./app $WORK
        chmod 644 in.data
        as_nobody bidcollect inject -b -i in.data -o out.data
        attempt refused bidcollect inject -i out.data -o /dev/null
        bidcollect buildid-list -f -i out.data >listed
        attempt jit bidcollect inject --jit -i in.data -o /dev/null
    """)
    assert pairs(app) <= id_list(lab.read("listed"))
    assert lab.outcome("refused")[0] == 1 and "-f" in lab.outcome("refused")[1]
    assert lab.outcome("jit")[0] == 2 and "--jit" in lab.outcome("jit")[1]
