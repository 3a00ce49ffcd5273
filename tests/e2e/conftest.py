# SPDX-License-Identifier: BSD-3-Clause
"""Every test runs once for each --machine."""

import os
import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.lab import Lab  # noqa: E402
from harness.machine import TOP, Guest, Local  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--machine", action="append", help="local (default) or a guest's name")
    parser.addoption("--build", type=Path, default=TOP / "build", help="the build directory")
    parser.addoption("--perf", default="perf", help="the perf that reads the recordings")


def pytest_configure(config):
    if os.geteuid() != 0:
        raise pytest.UsageError("the end-to-end tests need root; `make test-unit` does not")


def pytest_generate_tests(metafunc):
    if "machine" in metafunc.fixturenames:
        names = metafunc.config.getoption("machine") or ["local"]
        metafunc.parametrize("machine", names, indirect=True, scope="session")


def pytest_runtest_setup(item):
    if item.get_closest_marker("guest_only") and item.callspec.params["machine"] == "local":
        pytest.skip("runs only in the guests")
    if item.get_closest_marker("local_only") and item.callspec.params["machine"] != "local":
        pytest.skip("does not depend on the kernel")


@pytest.fixture(scope="session")
def machine(request, tmp_path_factory):
    build = request.config.getoption("build").resolve()
    home = tmp_path_factory.mktemp(request.param + "-")
    machine = Local(build, home) if request.param == "local" else Guest(request.param, build, home)
    machine.reader = request.config.getoption("perf")
    yield machine
    machine.close()
    if not request.session.testsfailed:
        shutil.rmtree(home)


@pytest.fixture
def lab(machine, request):
    return Lab(machine, request.node.originalname)


@pytest.fixture(scope="session")
def offers(machine):
    """What `bidcollect check` prints, as a dictionary."""
    lines = Lab(machine, "check").run("bidcollect check").splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
