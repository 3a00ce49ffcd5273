# SPDX-License-Identifier: BSD-3-Clause
"""Binaries that are replaced, deleted, oddly named, or seen from inside a container."""

import os

import pytest

from harness.lab import Lab
from harness.scenes import Scenes

scenes = Scenes()
RUN_EARLY = "./app touch ready await go $WORK touch done & await ready"
LET_IT_WORK = "touch go; await done"


@scenes.add
def renamed_over_before(scene):
    scene.expect(scene.program("app"))
    scene.expect(scene.program("new"), "app")
    scene.before = f"{RUN_EARLY}; mv new app"
    scene.during = f"./app $WORK; {LET_IT_WORK}"


@scenes.add
def renamed_over_during(scene):
    scene.expect(scene.program("app"))
    scene.expect(scene.program("new"), "app")
    scene.during = "./app $WORK; mv new app; ./app $WORK"


@scenes.add
def renamed_over_while_running(scene):
    scene.expect(scene.program("app"))
    scene.program("new")
    scene.during = f"{RUN_EARLY}; mv new app; {LET_IT_WORK}"


@scenes.add
def renamed_over_after(scene):
    scene.expect(scene.program("app"))
    scene.program("new")
    scene.during = "./app $WORK"
    scene.after = "mv new app"


@scenes.add
def overwritten_before(scene):
    scene.program("app")
    scene.expect(scene.program("new"), "app")
    scene.before = "./app 1; cat new >app"
    scene.during = "./app $WORK"


@scenes.add
def overwritten_during(scene):
    scene.expect(scene.program("app"))
    scene.expect(scene.program("new"), "app")
    scene.during = "./app $WORK; cat new >app; ./app $WORK"


@scenes.add
def overwritten_keeping_size_and_time(scene):
    scene.expect(scene.program("app"))
    scene.expect(scene.program("new"), "app")
    scene.before = "truncate -s 100000 app new; touch -r app new"
    scene.during = "./app $WORK; cp -p new app; ./app $WORK"


@scenes.add
def overwritten_after(scene):
    scene.expect(scene.program("app"))
    scene.program("new")
    scene.during = "./app $WORK"
    scene.after = "cat new >app"


@scenes.add
def library_overwritten_between_two_loads(scene):
    scene.expect(scene.library("lib"))
    scene.expect(scene.library("new"), "lib")
    scene.during = f"""
        {scene.tool("load")} $WORK ./lib touch ready await go ./lib &
        await ready; cat new >lib; touch go; wait $!
    """


@scenes.add
def deleted_before(scene):
    scene.expect(scene.program("app"))
    scene.before = f"{RUN_EARLY}; rm app"
    scene.during = LET_IT_WORK


@scenes.add
def deleted_right_after_a_short_life(scene):
    scene.expect(scene.program("app"))
    scene.during = "./app $WORK; rm app"


@scenes.add
def inode_number_reused(scene):
    scene.expect(scene.program("one"), "app")
    scene.expect(scene.program("two"), "app")
    scene.during = "for build in one two; do cp $build app; ./app $WORK; rm app; done"


@scenes.add
def one_build_under_two_paths(scene):
    scene.expect(scene.program("app"), "link")
    scene.during = "ln app link; ./app 0; ./link $WORK"


@scenes.add
def run_from_a_memfd(scene):
    scene.expect(scene.program("app"), "/memfd:app")
    scene.during = f"{scene.tool('tasks')} memfd 0 ./app $WORK"


def add_path(name, path):
    def write(scene):
        scene.expect(scene.program("app"), path)
        scene.during = f"mkdir -p './{os.path.dirname(path)}'; mv app '{path}'; './{path}' $WORK"

    scenes[name] = write


add_path("long_path", "/".join(["x" * 250] * 12))
add_path("deep_path", "d/" * 100 + "app")
add_path("path_with_spaces", "my programs/the  app")
add_path("path_that_is_not_utf8", os.fsdecode(b"caf\xe9/\xff\xfeapp"))


@scenes.add
def container_file_at_a_host_files_path(scene):
    scene.expect(scene.program("app"))
    scene.expect(scene.program("guest"), "app")
    scene.during = """
        unshare -m sh -ec "mount --bind guest app; ./app $WORK"
        ./app $WORK
    """


@scenes.add
def pid_namespace(scene):
    scene.expect(scene.program("app"))
    scene.during = "unshare -pf --mount-proc ./app $WORK"


@scenes.add
def chroot(scene):
    scene.expect(scene.program("app", "-static"), "/jailed")
    scene.during = "mkdir root; mv app root/jailed; chroot root /jailed $WORK"


@scenes.add
def container_that_exits_with_its_file_system(scene):
    scene.expect(scene.program("app", "-static"), "/opt/server")
    scene.during = """
        mkdir root
        unshare -mpf sh -ec "
            mount -t tmpfs none root; cd root; mkdir opt old
            mv ../app opt/server; pivot_root . old; exec /opt/server $WORK"
    """


OVERLAY = """
    mkdir lower upper work merged
    mv app lower
    mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work merged
"""


@scenes.add
def overlayfs_lower_then_copied_up(scene):
    scene.expect(scene.program("app"), "merged/app")
    scene.expect(scene.program("new"), "merged/app")
    scene.before = OVERLAY
    scene.during = "merged/app $WORK; cat new >merged/app; merged/app $WORK"
    scene.after = "umount -l merged"


@scenes.add
def overlayfs_as_a_containers_root(scene):
    scene.expect(scene.program("app", "-static"), "/app")
    scene.before = OVERLAY
    scene.during = "unshare -mpf chroot merged /app $WORK"
    scene.after = "umount -l merged"


@scenes.add
def btrfs_subvolumes_with_one_inode_number(scene):
    scene.expect(scene.program("one"), "fs/a/app")
    scene.expect(scene.program("two"), "fs/b/app")
    scene.before = """
        grep -qw btrfs /proc/filesystems || modprobe btrfs || skip "this kernel has no btrfs"
        mkdir fs; truncate -s 128M image; mkfs.btrfs -q image; mount -o loop image fs
        btrfs -q subvolume create fs/a; btrfs -q subvolume create fs/b
        truncate -s 100000 one two; touch -r one two; cp -p one fs/a/app; cp -p two fs/b/app
        [ $(stat -c %i fs/a/app) = $(stat -c %i fs/b/app) ]
    """
    scene.during = "fs/a/app $WORK; fs/b/app $WORK"
    scene.after = "umount -l fs"


@pytest.fixture(scope="module")
def played(machine):
    return scenes.play(Lab(machine, "files"))


@pytest.mark.parametrize("name", scenes)
def test_identity(played, name):
    played.scenes[name].check(played)


def test_recording_is_sound(played):
    played.assert_sound()
    assert not [m.path for m in played.mappings if m.path.endswith(" (deleted)")]


def test_a_path_with_two_builds_stays_out_of_the_table(played):
    path = played.scenes["renamed_over_during"].dir + "/app"
    assert len(played.ids(path)) == 2
    assert path not in dict(played.table)
