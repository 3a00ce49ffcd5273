# SPDX-License-Identifier: BSD-3-Clause
"""Runs the cmocka programs of tests/kernel, which load BPF, on the machine under test."""

import shutil
from pathlib import Path

import pytest

PROGRAMS = sorted(source.stem for source in Path(__file__).parents[1].glob("kernel/test_*.c"))


@pytest.mark.parametrize("program", PROGRAMS)
def test_kernel_program(lab, program):
    if program == "test_session" and lab.machine.name != "local":
        pytest.skip("does not depend on the kernel")
    shutil.copy(lab.machine.build / "tests/kernel" / program, lab.dir)
    assert "[       OK ]" in lab.run(f"./{program}", timeout=300)
