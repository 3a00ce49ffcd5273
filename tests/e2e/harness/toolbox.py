# SPDX-License-Identifier: BSD-3-Clause
"""For the tests of the subcommands that read recordings, most of which stock perf makes."""

import re

import pytest

# A recording of perf's without ids. Its clock is perf's own.
PERF_RECORD = "perf record -q --no-bpf-event -B -g -e cpu-clock -F $RATE"


@pytest.fixture(autouse=True)
def perf_at_hand(request, machine):
    if machine.name != "local" and not request.node.get_closest_marker("guest_only"):
        pytest.skip("needs perf on the machine, and no particular kernel")


def id_list(text):
    """The lines "ID PATH" as a set of pairs. An id may be empty."""
    return {re.fullmatch(r"([0-9a-f]*) +(.*)", line).groups() for line in text.splitlines()}


def pairs(*binaries):
    return {(binary.id, binary.path) for binary in binaries}


def build_chain(lab):
    """`./chain $WORK /tmp/middle.so` is in `chain`, and only passes through `middle.so`."""
    return lab.build("chain", source="chain"), lab.library("middle")
