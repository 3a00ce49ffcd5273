# SPDX-License-Identifier: BSD-3-Clause
"""--filter, as BPF evaluates it. Each filter is an event of one recording."""

import shlex

import pytest

from harness.events import SEEK, build_calls
from harness.lab import Lab

LONG = "/" + "x" * 300 + "/end"
STEPS = f"""seek 100 access /etc/one access /etc/two access /usr/one access {LONG} access ''
            kill 10 kill 12 kill 12 name first name second seek 7"""
SEEKS = [(comm, i) for comm, count in (("calls", 100), ("second", 7)) for i in range(count)]


def seeks(wanted):
    return sum(bool(wanted(offset, offset % 3, comm)) for comm, offset in SEEKS)


# For each tracepoint, filters and the number of firings that they keep.
FILTERS = {
    SEEK: {
        "offset == 42": 1,
        "offset >= 0x10 && offset < 32": 16,
        "offset <= 3 || offset > 97": seeks(lambda o, w, c: o <= 3 or o > 97),
        "offset < 9 || offset > 50 && whence == 1":
            seeks(lambda o, w, c: o < 9 or o > 50 and w == 1),
        "(offset < 9 || offset > 50) && whence != 1":
            seeks(lambda o, w, c: (o < 9 or o > 50) and w != 1),
        "!(offset & 4 || whence == 0)": seeks(lambda o, w, c: not (o & 4 or w == 0)),
        'comm == "second" && common_pid != 0': 7,
        "cpu >= 0 && comm ~ 'c*s'": 100,
    },
    "syscalls:sys_exit_lseek": {"ret < 0": 107, "ret == -9": 107, "ret > -9": 0},
    "syscalls:sys_enter_faccessat": {
        'filename == "/etc/one"': 1,
        'filename == "/etc/on"': 0,
        'filename ~ "*/one"': 2,
        'filename.ustring ~ "/[a-f]tc/???"': 2,
        'filename ~ "/x*x/end"': 1,
        "filename == 0": 1,
    },
    "signal:signal_generate": {"sig == 12 && comm == calls": 2, "sig != 12 && errno == 0": 2},
    "task:task_rename": {'newcomm == "second" && oldcomm ~ "f*"': 1, 'newcomm ~ "*s*"': 3},
    "sched:sched_process_exec": {'filename ~ "*/calls"': 1, 'filename != "./calls"': 0},
}
CASES = [(event, text, count) for event, filters in FILTERS.items()
         for text, count in filters.items()]


@pytest.fixture(scope="module")
def filtered(machine):
    lab = Lab(machine, "filtered")
    build_calls(lab)
    events = " ".join(f"-e {event} --filter {shlex.quote(text)}" for event, text, _ in CASES)
    both = "-e syscalls:sys_exit_faccessat,syscalls:sys_exit_kill"
    return lab.record(f"record {events} {both} --filter 'ret <= 0' --filter 'ret >= -2' "
                      f"./calls {' '.join(STEPS.split())}")


@pytest.mark.parametrize("number", range(len(CASES)), ids=[text for _, text, _ in CASES])
def test_filter_keeps_what_it_should(filtered, number):
    assert sum(sample.event == number for sample in filtered.samples) == CASES[number][2]


def test_filters_add_up_and_apply_to_the_whole_list(filtered):
    """Of the paths, one is too long and one is no path. The others are just not there."""
    filtered.assert_sound()
    kept = [sample.event - len(CASES) for sample in filtered.samples if sample.comm == "calls"]
    assert kept.count(0) >= 3 and kept.count(1) == 3
    assert kept.count(0) <= 4, "ld.so looks for one file on some architectures"
