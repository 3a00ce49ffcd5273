# SPDX-License-Identifier: BSD-3-Clause
"""Ids wherever linkers and editors leave them, by each of the two readers."""

import subprocess

import pytest

from harness import elf
from harness.lab import Lab
from harness.scenes import Scenes

MEGABYTE = 1 << 20
scenes = Scenes()


def add(name, *flags, edit=None, library=False):
    def write(scene):
        build = scene.library if library else scene.program
        binary = build("app", *flags, edit=edit)
        assert binary.id
        scene.expect(binary)
        scene.during = f"{scene.tool('load')} $WORK ./app" if library else "./app $WORK"
        # A reader of the page cache can find only what is there.
        scene.before = "cat app >/dev/null"

    scenes[name] = write


def patch_far(file):
    with open(file, "ab") as out:
        out.write(bytes(5 * MEGABYTE))
    subprocess.run(["patchelf", "--set-rpath", "/nowhere" * 500, file], check=True)
    image = elf.Image(file)
    assert max(image.get("Q", at + 8) for at in image.note_segments()) > 5 * MEGABYTE


for linker in ("bfd", "lld", "mold"):
    add(f"linked_by_{linker}", f"-fuse-ld={linker}")
for size in (8, 16, 20, 32):
    add(f"id_of_{size}_bytes", "-Wl,--build-id=0x" + bytes(range(size, 2 * size)).hex())
add("id_that_ends_in_zeros", "-Wl,--build-id=0x" + "5a" * 16 + "00" * 4)
add("not_position_independent", "-no-pie")
add("static", "-static")
add("moved_by_patchelf", edit=patch_far)
add("note_megabytes_in", edit=lambda file: elf.move_id_note(file, 6 * MEGABYTE))
add("note_across_pages", edit=lambda file: elf.move_id_note(file, MEGABYTE - 24))
add("program_headers_moved", library=True,
    edit=lambda file: elf.move_program_headers(file, MEGABYTE - 64))


@scenes.add
def program_of_32_bits(scene):
    if scene.arch != "amd64":
        scene.unfit = "32-bit programs are built only for x86"
        return
    # Debian keeps <asm/*.h>, which serve both widths, with the 64-bit headers.
    scene.expect(scene.program("app", "-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"))
    scene.during = "./app 0 || skip 'this kernel runs no 32-bit programs'; ./app $WORK clock $WORK"


@pytest.fixture(scope="module", params=["kernel", "loader"])
def played(machine, request):
    recording = scenes.play(Lab(machine, "layouts"), f"--id-source={request.param}")
    recording.source = request.param
    return recording


@pytest.mark.parametrize("name", scenes)
def test_identity(played, name):
    played.scenes[name].check(played)


def test_id_of_32_bytes_is_cut_to_20(played):
    (binary, _), = played.scenes["id_of_32_bytes"].expected
    assert (binary.path, bytes(range(32, 52)).hex()) in played.table


def test_table_has_the_true_length(played):
    (binary, _), = played.scenes["id_of_8_bytes"].expected
    assert (binary.path, "08090a0b0c0d0e0f") in played.table


def test_vdso_of_32_bits(played):
    played.scenes["program_of_32_bits"].check(played)
    assert played.assert_vdso_kept("clock").read_bytes().startswith(b"\x7fELF\x01")


def test_ids_came_from_the_chosen_reader(played):
    summary = played.summary
    chosen = summary.from_kernel if played.source == "kernel" else summary.from_loader
    assert chosen >= len(scenes) - 1
    assert (summary.from_loader if played.source == "kernel" else summary.from_kernel) == 0


def test_loader_finds_what_the_page_cache_cannot_show(lab):
    cold = lab.build("cold", edit=lambda file: elf.move_id_note(file, 48 * MEGABYTE))
    uncovered = lab.build("uncovered", edit=elf.drop_note_segments)
    recording = lab.record("""
        [ $(stat -f -c %T .) != tmpfs ] || skip "pages of a tmpfs are always resident"
        mv cold scratch
        scratch/cold touch ready await go $WORK &
        cold=$!
        await ready
        sync scratch/cold
        dd if=scratch/cold iflag=nocache count=0 status=none
        start -a -g
        touch go
        wait $cold
        ./uncovered $WORK
        stop
        rm uncovered scratch/cold
    """)
    recording.assert_identified(cold, "/tmp/scratch/cold")
    recording.assert_identified(uncovered)
    recording.assert_sound()
    assert recording.summary.from_loader >= 2
