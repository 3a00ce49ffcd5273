# SPDX-License-Identifier: BSD-3-Clause
"""What `bidcollect export` wrote, as other programs read it."""

import re
import subprocess
from collections import Counter
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"

# Symbols for the workers of workloads/names.c, and what people are to see.
NAMES = {
    b"_ZN4shop4CartIiE5totalEv": "shop::Cart<int>::total",
    b"_ZN4shop4cart5total17h0123456789abcdefE": "shop::cart::total",
    b"_RNvNtCs1234_4shop4till4open": "shop::till::open",
    b"<script>document.title='run'</script>": "<script>document.title='run'</script>",
    b"]]>\"&amp;<img/src=x/onerror=alert(1)>": "]]>\"&amp;<img/src=x/onerror=alert(1)>",
    b"one;two 9\nthree\x1b[2J": r"one;two 9\x0athree\x1b[2J",
    "é\u202e".encode() + b"\xff": r"é\xe2\x80\xae\xff",
}
THREAD = r'<i>;\x0a"'


def build_names(lab, *flags, name="names"):
    renames = [b"--redefine-sym=worker%d=%s" % pair for pair in enumerate(NAMES)]
    return lab.build(name, *flags, source="names",
                     edit=lambda file: subprocess.run(["objcopy", *renames, file], check=True))


def folded(lab, path):
    """The count of each stack, which is a tuple from the thread's name to the innermost frame."""
    lines = [line.rsplit(" ", 1) for line in lab.file(path).read_bytes().decode().splitlines()]
    stacks = Counter({tuple(stack.split(";")): int(count) for stack, count in lines})
    assert len(stacks) == len(lines), "a stack is listed twice"
    return stacks


def own_counts(stacks):
    counts = Counter()
    for stack, count in stacks.items():
        counts[stack[-1]] += count
    return counts


def pprof(lab, path, *options):
    done = subprocess.run(["go", "tool", "pprof", *options, lab.file(path)], capture_output=True,
                          env={"PATH": "/usr/bin:/bin", "HOME": lab.file("home")}, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def pprof_own_counts(lab, path, *options):
    top = pprof(lab, path, "-top", "-nodefraction=0", "-sample_index=samples", *options)
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +\d+ +\S+%  (.*)$", top, re.M)
    return +Counter({name: int(count) for count, name in rows})


def pprof_mappings(lab, path):
    """A list of (path, id)."""
    section = pprof(lab, path, "-raw").partition("\nMappings\n")[2]
    return re.findall(r"^\d+: \S+ (\S+) ([0-9a-f]*) ", section, re.M)


def boxes(lab, path):
    """The lines that each box of a flame graph shows on hover. The file must be well-formed."""
    root = ElementTree.parse(lab.file(path)).getroot()
    assert len(root.findall(f".//{SVG}script")) == 1
    return [title.text.split("\n") for title in root.iter(f"{SVG}title")]
