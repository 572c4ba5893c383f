import json
import mmap
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import BENCHSEAL, cli, cli_json, tool

from benchseal import cache
from benchseal.cache import causes, kernel
from benchseal.errors import InputError, OperationError

WEIGHTS = "model.safetensors"

# Everything is imported first: the interpreter may live where the second user cannot read.
AS_ANOTHER_USER = """
import json, os, sys, filelock, psutil
from pathlib import Path
from benchseal import cache, errors
from benchseal.cache import kernel
from benchseal.output.messages import catalogue
cache.status([Path(sys.executable)]).document()
if os.geteuid() == 0:
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
paths = [Path(argument) for argument in sys.argv[2:]]
try:
    print(json.dumps(eval(sys.argv[1]).document()))
except errors.BenchsealError as error:
    print(json.dumps({"exit": error.exit_code, "error": str(error)}))
"""


def unprivileged(expression, *paths):
    command = [sys.executable, "-c", AS_ANOTHER_USER, expression, *paths]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def resident(path):
    return cache.status([path]).total.resident_fraction


def drop(path):
    with kernel.open_descriptor(path) as descriptor:
        kernel.evict(descriptor)


@pytest.fixture
def copy(snapshot, disk):
    return cache.stage(snapshot, disk)


def test_cold_evicts_the_copy_and_leaves_the_original_cached(snapshot, copy, disk):
    report = cache.cold(copy, disk)
    assert set(report.files) == {WEIGHTS, "vae/part.safetensors"}
    assert report.files[WEIGHTS].pages == (4 << 20) // mmap.PAGESIZE + 1
    assert report.total.resident_pages == 0
    assert resident(snapshot) == 1


def test_warm_follows_links_and_reports_progress(snapshot, monkeypatch):
    monkeypatch.setattr("benchseal.cache.states._PIECE_BYTES", 1 << 16)
    drop(snapshot / WEIGHTS)
    assert resident(snapshot / WEIGHTS) == 0
    steps = []
    report = cache.warm(snapshot, progress=lambda *step: steps.append(step))
    assert report.total.resident_fraction == 1
    assert steps == sorted(steps)
    assert steps[-1] == (report.total.bytes, report.total.bytes)


def test_both_counters_agree_with_vmtouch_on_a_partly_cached_file(copy, monkeypatch):
    monkeypatch.setattr(kernel, "_WINDOW_BYTES", 1 << 20)
    path = copy / WEIGHTS
    drop(path)
    with kernel.open_descriptor(path) as descriptor:
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        os.pread(descriptor, 1 << 20, 3 << 19)
        by_mincore = kernel.count_with_mincore(descriptor, path.stat().st_size)
    counted = cache.status([path]).total
    peer = subprocess.check_output([tool("vmtouch"), path], encoding="utf-8")
    assert 0 < counted.resident_pages < counted.pages
    assert counted.resident_pages == by_mincore == int(re.search(r"Resident Pages: (\d+)", peer)[1])


def test_a_copy_made_by_hand_with_unwritten_and_empty_files_goes_cold(disk):
    folder = disk / "isolated-checkpoints" / "mine"
    folder.mkdir(parents=True)
    (folder / WEIGHTS).write_bytes(os.urandom(1 << 20))
    (folder / "empty.safetensors").touch()
    assert cache.cold(folder, disk).total.resident_pages == 0
    assert cache.warm(folder).files["empty.safetensors"].document() == {
        "bytes": 0,
        "pages": 0,
        "resident_pages": 0,
    }


@pytest.mark.parametrize(("link", "words"), [(os.symlink, "symbolic link"), (os.link, "hard link")])
def test_a_link_to_someone_elses_file_is_refused_with_no_page_touched(snapshot, copy, disk, link, words):
    link((snapshot / WEIGHTS).resolve(), copy / "zz.safetensors")
    with pytest.raises(InputError, match=words):
        cache.cold(copy, disk)
    assert resident(copy) == resident(snapshot) == 1


def test_paths_that_only_look_private_are_refused(snapshot, copy, disk):
    (copy / "more").symlink_to(snapshot)
    shutil.copytree(snapshot, disk / "isolated-checkpoints-2")
    for path in (snapshot, copy, disk / "isolated-checkpoints-2", copy / ".." / ".." / "hub"):
        with pytest.raises(InputError, match="nothing was touched"):
            cache.cold(path, disk)
    (disk / "other").mkdir()
    (disk / "other" / "isolated-checkpoints").symlink_to(disk / "hub")
    with pytest.raises(InputError, match="is a symbolic link"):
        cache.cold(disk / "other" / "isolated-checkpoints" / "snapshots", disk / "other")
    assert resident(snapshot) == 1


def test_a_mapped_file_is_not_cold_and_the_process_is_named(copy, disk):
    with (copy / WEIGHTS).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
        pages.read()
        with pytest.raises(cache.StateNotReachedError, match=f"mapped by process {os.getpid()} ") as caught:
            cache.cold(copy, disk)
        printed = cli_json("cache", "cold", copy, "--task-root", disk, expect=3)
    assert pickle.loads(pickle.dumps(caught.value)).report.files[WEIGHTS].resident_fraction == 1
    assert printed["status"] == "error"
    assert printed["files"][WEIGHTS]["resident_pages"] == printed["files"][WEIGHTS]["pages"]


def test_tmpfs_is_never_cold(snapshot):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as root:
        copy = cache.stage(snapshot, Path(root))
        with pytest.raises(cache.StateNotReachedError, match="on tmpfs"):
            cache.cold(copy, Path(root))


def test_pages_lost_while_later_files_are_read_fail_warm(copy, monkeypatch):
    monkeypatch.setattr(causes, "cacheable_bytes", lambda: 1 << 20)
    with pytest.raises(cache.StateNotReachedError, match=r"0\.0% resident: there is too little memory"):
        cache.warm(copy, progress=lambda done, total: done == total and drop(copy / WEIGHTS))


def test_a_cached_file_on_overlayfs_is_not_mistaken_for_cold(disk):
    for name in ("lower", "upper", "work", "merged"):
        (disk / name).mkdir()
    (disk / "lower" / WEIGHTS).write_bytes(os.urandom(1 << 20))
    mount = "mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work merged"
    inside = [tool("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*inside, f"{mount} && umount merged"], cwd=disk, capture_output=True).returncode:
        pytest.skip("this user may not mount overlayfs in a namespace")
    command = [*inside, f'{mount} && "$@"', "sh", *BENCHSEAL, "cache", "status", "merged", "--json"]
    file = json.loads(subprocess.check_output(command, cwd=disk))["files"][WEIGHTS]
    (disk / "work" / "work").chmod(0o700)
    assert file["resident_pages"] == file["pages"]


def test_a_user_who_is_not_root_can_stage_and_evict(snapshot, disk):
    disk.chmod(0o777)
    report = unprivileged("cache.cold(cache.stage(*paths), paths[1])", snapshot, disk)
    assert report["files"][WEIGHTS]["resident_pages"] == 0


def test_another_users_file_is_unknown_and_never_verified_warm(disk):
    foreign = Path("/bin/sh")
    assert foreign.stat().st_uid == 0
    report = unprivileged("cache.status(paths)", foreign)
    assert report["files"]["sh"]["resident_pages"] is None
    assert report["warnings"][0]["code"] == "residency-unknown"
    failure = unprivileged("cache.warm(*paths)", foreign)
    assert failure["exit"] == 3
    assert "sh is unknown" in failure["error"]


def test_an_unreadable_file_says_so(copy, disk):
    disk.chmod(0o755)
    (copy / WEIGHTS).chmod(0)
    failure = unprivileged("cache.warm(*paths)", copy)
    assert failure["exit"] == 3
    assert "no permission to read" in failure["error"]


def test_patterns_reach_every_depth_and_named_files_ignore_them(snapshot):
    (snapshot / "vae" / "loop").symlink_to(snapshot)
    assert len(cache.status([snapshot], pattern="**/*.safetensors").files) == 2
    assert list(cache.status([snapshot], pattern="vae/*").files) == ["vae/part.safetensors"]
    assert list(cache.status([snapshot / "config.json"]).files) == ["config.json"]


def test_equal_names_in_two_folders_are_both_reported(snapshot, copy):
    assert len(cache.status([snapshot, copy]).files) == 4


def test_bad_selections_are_input_errors(snapshot):
    with pytest.raises(InputError, match=r"It holds \*\.json, \*\.safetensors"):
        cache.warm(snapshot, pattern="*.gguf")
    with pytest.raises(InputError, match="not a usable pattern"):
        cache.warm(snapshot, pattern="")
    with pytest.raises(InputError, match="does not exist"):
        cache.warm(snapshot / "absent")
    os.mkfifo(snapshot / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        cache.warm(snapshot / "pipe")
    (snapshot / WEIGHTS).resolve().unlink()
    with pytest.raises(InputError, match="broken link"):
        cache.warm(snapshot)


def test_the_commands_chain_and_show_odd_names_as_text(snapshot, disk):
    (snapshot / os.fsdecode(b"[red]\x1b[2J\xff.safetensors")).write_bytes(b"x")
    copy = cli("cache", "stage", snapshot, "--task-root", disk).stdout.strip()
    report = cli_json("cache", "cold", copy, "--task-root", disk)
    assert list(report) == ["mode", "preparation_seconds", "files", "boundary", "warnings"]
    shown = cli("cache", "warm", copy).stdout
    assert re.search(r"model\.safetensors +4\.00 MiB +█{20} +100\.0%", shown)
    assert "[red]\\xff.safetensors" in shown
    assert cli("cache", "cold", snapshot, "--task-root", disk, "--json", expect=2).stdout == ""


def test_other_systems_get_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    for call, arguments in [
        (cache.status, [[tmp_path]]),
        (cache.warm, [tmp_path]),
        (cache.stage, [tmp_path, tmp_path]),
        (cache.cold, [tmp_path, tmp_path]),
    ]:
        with pytest.raises(OperationError, match=r"^Page cache control needs Linux.*darwin\.$"):
            call(*arguments)


def test_a_file_with_several_names_counts_once(disk):
    for name in ("a", "other"):
        (disk / f"{name}.safetensors").write_bytes(bytes(1 << 20))
    os.link(disk / "a.safetensors", disk / "hard.safetensors")
    (disk / "soft.safetensors").symlink_to("a.safetensors")
    steps = []
    for report in (cache.warm(disk, progress=lambda *step: steps.append(step)), cache.status([disk])):
        assert (len(report.files), report.total.bytes) == (4, 2 << 20)
        assert report.total.resident_pages == (2 << 20) // kernel.PAGE_BYTES
        assert report.links == dict.fromkeys(["hard.safetensors", "soft.safetensors"], "a.safetensors")
    assert steps[-1] == (2 << 20, 2 << 20)
    assert cache.status([disk, disk / ".." / disk.name]).total.bytes == 2 << 20
    shown = cli("cache", "status", disk).stdout
    assert "hard.safetensors (= a.safetensors)" in shown
    assert re.search(r"all 2 files +2\.0+ MiB", shown), shown
