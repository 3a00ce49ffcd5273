# SPDX-License-Identifier: BSD-3-Clause
"""Many small cases played under one recording, because starting one takes seconds in a guest."""

import pytest

PHASES = ("before", "during", "after")


class Scene:
    """A case with a directory of its own, which is removed before perf reads the recording.

    `before`, `during` and `after` are shell scripts, run there around and under the recording.
    """

    def __init__(self, lab, number):
        self.lab, self.arch = lab, lab.machine.arch
        self.prefix = f"s{number}_"
        self.dir = f"/tmp/scenes/{number}"
        self.status = f"/tmp/scene{number}"
        self.before = self.during = self.after = ""
        self.expected = []
        self.unfit = None
        lab.file(self.dir).mkdir(parents=True)

    def program(self, file, *flags, **options):
        return self.lab.build(self.prefix + file, *flags, path=f"{self.dir}/{file}", **options)

    def library(self, file, *flags, **options):
        return self.lab.library(self.prefix + file, *flags, path=f"{self.dir}/{file}", **options)

    def tool(self, source, *flags):
        """Builds a workload that runs others' code, and returns its path."""
        return self.lab.build("tool", *flags, source=source, path=f"tools/{source}").path

    def expect(self, binary, path=None):
        """The binary's samples must have its id, its symbol and `path`, by default its own."""
        self.expected.append((binary, path and (path if path[0] == "/" else f"{self.dir}/{path}")))

    def script(self, phase):
        if not getattr(self, phase) or self.unfit:
            return ""
        # Under `||` the shell would ignore -e in the whole subshell.
        return f"""
            set +e
            (
                set -e
                SKIPPED={self.status}.skipped
                cd {self.dir}
                [ ! -e $SKIPPED ] || exit 0
                {getattr(self, phase)}
            ) 2>>{self.status}.log
            [ $? = 0 ] || touch {self.status}.failed
            set -e
        """

    def check(self, recording):
        if self.unfit:
            pytest.skip(self.unfit)
        if self.lab.file(f"{self.status}.skipped").exists():
            pytest.skip(self.lab.read(f"{self.status}.skipped").strip())
        assert not self.lab.file(f"{self.status}.failed").exists(), \
            self.lab.read(f"{self.status}.log")
        assert self.expected
        for binary, path in self.expected:
            recording.assert_identified(binary, path)


class Scenes(dict):
    def add(self, write):
        """Decorates a function that fills in a Scene."""
        self[write.__name__] = write
        return write

    def play(self, lab, options=""):
        """Returns the recording, with the scenes by name in its attribute `scenes`."""
        scenes = {name: Scene(lab, number) for number, name in enumerate(self)}
        for name, scene in scenes.items():
            self[name](scene)
        before, during, after = ("".join(s.script(p) for s in scenes.values()) for p in PHASES)
        lab.run(f"{before}\nstart -a -g {options}\n{during}\nstop\n{after}\nrm -rf scenes tools",
                timeout=300)
        recording = lab.recording()
        recording.scenes = scenes
        return recording
