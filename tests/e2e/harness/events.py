# SPDX-License-Identifier: BSD-3-Clause
"""For the tests of events, filters and targets, whose workload is calls.c."""

import re
import subprocess
from collections import Counter

import pytest

SEEK = "syscalls:sys_enter_lseek"
TRACEFS = "/sys/kernel/tracing"
MOUNT_TRACEFS = f"mountpoint -q {TRACEFS} || mount -t tracefs tracefs {TRACEFS}\n"


def build_calls(lab, name="calls"):
    return lab.build(name, source="calls")


def skip_in_guests(machine):
    if machine.name != "local":
        pytest.skip("does not depend on the kernel")


def counts(recording, event=0):
    """How many samples of an event each thread name has. Shells seek too, and are left out."""
    return Counter(s.comm for s in recording.samples if s.event == event and s.comm != "sh")


def traces(lab, path):
    """What `perf script` prints for each sample: (comm, tid, period, event, fields)."""
    # libtraceevent warns of print formats that are newer than itself, whoever wrote the file.
    text = lab.perf("script", "-i", path, "-F", "comm,tid,period,event,trace", quiet=False)
    lines = re.findall(r"^ *(\S.*?) +(-?\d+) +(\d+) +(\S+): ?(.*)$", text, re.M)
    return [(comm, int(tid), int(period), *rest) for comm, tid, period, *rest in lines]


def define_probes(lab, binary, *kinds):
    """Returns a group's name, and a script that defines these probes in it until the shell exits.

    `entry` and `leave` are on the binary's own function, `kentry` and `kleave` on openat().
    """
    tables = subprocess.check_output(["readelf", "-SsW", lab.file(binary.path)], text=True)
    address = re.search(rf": (\w+) .* burn_{binary.name}$", tables, re.M).group(1)
    text_address, text_offset = re.search(r" \.text +PROGBITS +(\w+) (\w+)", tables).groups()
    place = f"{binary.path}:{int(address, 16) - int(text_address, 16) + int(text_offset, 16):#x}"
    definitions = {"entry": ("p", place), "leave": ("r", place),
                   "fetching": ("p", place + " top=\\$stack0"),
                   "kentry": ("p", "do_sys_openat2"), "kleave": ("r", "do_sys_openat2")}
    group = "test_" + re.sub(r"\W", "_", lab.dir.name)
    file = f"{TRACEFS}/dynamic_events"
    script = MOUNT_TRACEFS + f"""
        trap 'for name in {" ".join(kinds)}; do echo -:{group}/$name >>{file}; done' EXIT
    """
    for kind in kinds:
        letter, where = definitions[kind]
        script += f'echo "{letter}:{group}/{kind} {where}" >>{file}\n'
    return group, script
