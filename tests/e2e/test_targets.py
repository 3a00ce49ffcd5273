# SPDX-License-Identifier: BSD-3-Clause
"""-p, -t, -C, -u and -G. A counter and a tracepoint reach their targets by different means."""

import re

import pytest

from harness.events import SEEK, build_calls, counts
from harness.lab import Lab

EVENTS = f"-e {SEEK},page-faults/period=1/"
ACT = "seek 3 fault 50 name idle"


def assert_recorded(recording, names, others, events=(0, 1)):
    """Threads with these names have all their samples of ACT, and the others have none."""
    recording.assert_sound()
    seeks, faults = (counts(recording, event) for event in events)
    assert {name: seeks[name] for name in names + others} == \
        dict.fromkeys(names, 3) | dict.fromkeys(others, 0)
    assert all(faults[name] >= 50 for name in names), faults
    assert not any(faults[name] for name in others), faults


def test_processes_are_followed_until_they_end(lab):
    build_calls(lab)
    recording = lab.record(f"""
        ./calls thread touch ready await go name old_thread {ACT} end \
            child await go name old_child {ACT} end \
            await go thread name new_thread {ACT} end \
            child child name grandchild {ACT} end end &
        first=$!
        ./calls await later name second {ACT} &
        second=$!
        await ready
        start {EVENTS} -p $first,$second
        ./calls name bystander {ACT} touch go
        wait $first
        sleep 0.3
        touch later
        finish
    """)
    assert_recorded(recording, ["old_thread", "new_thread", "grandchild", "second"],
                    ["old_child", "bystander"])


def test_threads_are_followed_through_exec(lab):
    """The exec gives a target the number of its main thread, and another target's to a stranger."""
    build_calls(lab)
    recording = lab.record(f"""
        tid() {{
            grep -lx $1 /proc/[0-9]*/task/*/comm 2>/dev/null | cut -d/ -f5
        }}
        ./calls thread name chosen touch ready await go {ACT} \
                thread name offspring {ACT} touch born end await born await main_done \
                exec ./calls nap 200 name after_exec {ACT} end \
            await go name main {ACT} touch main_done &
        ./calls thread await ousted exec ./calls name usurper {ACT} touch usurped end \
            await go name ousted {ACT} touch ousted &
        await ready
        start {EVENTS} -t $(tid chosen),$!
        touch go
        await usurped
        finish
    """)
    assert_recorded(recording, ["chosen", "offspring", "after_exec", "ousted"], ["main", "usurper"])


@pytest.mark.parametrize("flag", ["-p", "-t"])
def test_offspring_is_waited_for(lab, flag):
    """As with a daemon: the target ends, and some ticks later its grandchild does the work."""
    build_calls(lab)
    recording = lab.record(f"""
        sh -c './calls await go; (./calls await later name orphan {ACT} &)' &
        parent=$!
        start {EVENTS} {flag} $parent
        touch go
        wait $parent
        sleep 0.3
        touch later
        finish
    """)
    assert_recorded(recording, ["orphan"], [])


def test_cpus_and_user_pick_from_all_tasks(lab):
    """The command only says for how long."""
    build_calls(lab)
    recording = lab.record(f"""
        taskset -c 0,1 true && taskset -c 1 true || skip "needs CPUs 0 and 1"
        as_nobody taskset -c 1 ./calls await go name chosen {ACT} touch 1 &
        as_nobody taskset -c 0 ./calls await go name other_cpu {ACT} touch 2 &
        record {EVENTS} -C 1 -u 65534 \
            taskset -c 1 ./calls name other_user {ACT} touch go await 1 await 2
    """)
    assert_recorded(recording, ["chosen"], ["other_cpu", "other_user"])
    assert {sample.cpu for sample in recording.samples} == {1}


@pytest.fixture(scope="module")
def in_cgroups(machine):
    lab = Lab(machine, "in_cgroups")
    build_calls(lab)
    top = lab.dir.name
    lab.run(f"""
        root=$(findmnt -nfo TARGET -t cgroup2) || skip "cgroup v2 is not mounted"
        cd $root
        mkdir {top} || skip "cannot make a cgroup"
        trap 'rmdir $root/{top}/*/*/ $root/{top}/*/ $root/{top} 2>/dev/null || true' EXIT
        mkdir {top}/a {top}/b {top}/c
        cd /tmp
        act() {{
            sh -c "echo 0 >$root/{top}/$1/cgroup.procs; exec ./calls name $2 {ACT} nap 50"
        }}
        start --all-cgroups {EVENTS} -G {top}/a,{top}/a {EVENTS} -G /{top}/b,{top}/b/
        mkdir $root/{top}/a/below
        act a in_a
        act a/below below_a
        act b in_b
        act c in_c
        rmdir $root/{top}/a/below $root/{top}/a $root/{top}/b
        finish
    """)
    return lab.recording()


def test_each_event_has_its_cgroup_subtree(in_cgroups):
    assert_recorded(in_cgroups, ["in_a", "below_a"], ["in_b", "in_c"])
    assert_recorded(in_cgroups, ["in_b"], ["in_a", "below_a", "in_c"], events=(2, 3))


def test_perf_sorts_by_cgroup(in_cgroups):
    report = in_cgroups.lab.perf("report", "--stdio", "--sort", "cgroup,comm", "-w", "0,200,20")
    top = in_cgroups.lab.dir.name
    assert set(re.findall(rf"% +/{top}/(\S+) +(in_\w|below_a)", report)) == \
        {("a", "in_a"), ("a/below", "below_a"), ("b", "in_b")}
