"""Real builds, each recorded and linked again in one set. The programs themselves say where their code is."""

import os
import re
import shutil
import subprocess

import pytest
from native_programs import HERE, MAKEFILE, sources
from repositories import put
from support import tool

from benchseal.config.portable_paths import PortablePaths
from benchseal.layouts.elf import FUNCTION, Elf
from benchseal.layouts.errors import NoLayoutsError
from benchseal.layouts.relinking import LinkMatcher
from benchseal.process import Command
from benchseal.revisions.link_log import LinkLog, LinkSupervisor

ALL = [0, 1, 2, 3]
slow = pytest.mark.slow


def execute(command):
    done = subprocess.run(command.argv, cwd=command.cwd, env=command.env, capture_output=True, text=True)
    if done.returncode:
        raise NoLayoutsError(done.stderr)
    return done.stdout + done.stderr


class Built:
    def __init__(self, tmp_path, files, script, **env):
        self.folder, self.scratch, self.log = tmp_path / "project", tmp_path / "scratch", LinkLog(tmp_path)
        put(self.folder, files)
        self.scratch.mkdir()
        errors = tmp_path / "stderr"
        with LinkSupervisor(self.log.folder) as supervisor:
            command = Command(["sh", "-ec", script], cwd=self.folder, env=os.environ | env, stderr=errors)
            assert supervisor.run(command).ok, errors.read_text()
        self.log.close(set())

    def replay(self, name):
        path = str(self.folder / name)
        matcher = LinkMatcher(self.log.links(), self.scratch, execute)
        replay = matcher.find(path, target := Elf.read(path))
        assert replay, matcher.failures
        replay.prepare(target, PortablePaths(self.folder).is_system)
        return replay

    def layouts(self, replay, seed="one", loosened=None):
        files = [self.scratch / f"{seed}-{place}" for place in ALL]
        list(replay.make_set(seed, files, loosened=replay.pins_by_chance() if loosened is None else loosened))
        return files

    def offsets(self, name, program=None, **options):
        """For each function that the program tells of, the offsets that it had in a set."""
        seen = []
        for file in self.layouts(self.replay(name), **options):
            shutil.copy(file, self.folder / name)
            printed = subprocess.check_output(
                [self.folder / (program or name)], text=True, stderr=subprocess.STDOUT
            )
            seen.append(map(int, re.search(r"at=(\S+)", printed)[1].split(",")))
        return [sorted(each) for each in zip(*seen, strict=True)]


ARCHIVED = "cc -O2 -c *.c; ar {} libhot.a hot.o other.o; cc main.o -L. -lhot -o a"


@pytest.mark.parametrize(
    ("needs", "script"),
    [
        ("make", "make"),
        ("cc", "cc -O2 main.c hot.c other.c -o a"),  # its objects are temporary
        ("cc", "cc -Os -ffunction-sections -Wl,--gc-sections -s *.c -o b; mv b a"),
        ("cc", "cc -O2 -g -c *.c; echo *.o > list; cc @list -o 'b c'; rm *.o; strip 'b c' -o a"),
        ("ar", ARCHIVED.format("rcs")),
        ("ar", ARCHIVED.format("rcsT")),
        pytest.param("cc", "cc -O2 -static *.c -Wl,-u,exp -lm -o a", marks=slow),
        pytest.param("cc", "cc -O2 -flto *.c -o a", marks=slow),
        pytest.param("ld.gold", ARCHIVED.format("rcs") + " -fuse-ld=gold", marks=slow),
        pytest.param("mold", "cc -O2 -fuse-ld=mold *.c -o a", marks=slow),
        pytest.param("clang", "make CC=clang CFLAGS=-O2", marks=slow),
        pytest.param("ld.lld", "clang -O2 -fuse-ld=lld -flto=thin *.c -o a", marks=slow),
    ],
)
def test_each_function_takes_all_four_offsets_in_a_set(tmp_path, needs, script):
    tool(needs)
    built = Built(tmp_path, sources(before=23, between=40) | {"Makefile": MAKEFILE}, script)
    assert built.offsets("a") == [ALL, ALL]


def test_a_watched_build_makes_the_same_bytes_and_stores_no_secret(tmp_path):
    script = "cc -O2 -g main.c hot.c other.c -o a"
    built = Built(tmp_path, sources(), script, DEPLOY_TOKEN="hunter2hunter2")
    watched = (built.folder / "a").read_bytes()
    subprocess.run(["sh", "-c", script], cwd=built.folder, check=True)
    assert (built.folder / "a").read_bytes() == watched
    (note,) = built.log.folder.glob("*.json")
    assert "hunter2" not in note.read_text()


@slow
def test_sets_repeat_from_their_seeds_and_move_neighbours_apart(tmp_path):
    built = Built(tmp_path, sources(), "cc -O2 -ffunction-sections main.c hot.c other.c -o a")
    replay, distances = built.replay("a"), set()
    for seed in "bcd":
        for file in built.layouts(replay, seed):
            at = {each.name: each.value for each in Elf.read(file).symbols(FUNCTION)}
            distances.add(at[b"second"] - at[b"first"])
    assert len(distances) > 6
    assert len({each % 64 for each in distances}) > 1
    last = file.read_bytes()
    assert built.layouts(built.replay("a"), "d")[-1].read_bytes() == last


@pytest.mark.parametrize(("alignment", "taken"), [(32, [0, 0, 2, 2]), (64, [0, 0, 0, 0])])
def test_code_behind_an_aligned_object_still_takes_all_offsets(tmp_path, alignment, taken):
    script = f"cc -O2 -c main.c other.c; cc -O2 -falign-functions={alignment} -c hot.c; cc *.o -o a"
    assert Built(tmp_path, sources(before=20), script).offsets("a") == [taken, ALL]


@pytest.mark.parametrize(("loosened", "taken"), [(None, ALL), (False, [1, 1, 1, 1])])
def test_a_function_is_freed_from_its_neighbours_alignment(tmp_path, loosened, taken):
    hot = "__attribute__((aligned(64))) void neighbour(void) {}\n" + HERE.format("first")
    built = Built(tmp_path, sources() | {"hot.c": hot}, "cc -O2 -fno-toplevel-reorder *.c -o a")
    assert built.offsets("a", loosened=loosened) == [taken, ALL]


def test_assembly_keeps_its_alignment(tmp_path):
    assembly = (
        ".text\n.p2align 6\n.skip 16\n.globl first\n.type first,@function\n"
        "first: lea first(%rip),%rax\nshr $4,%eax\nand $3,%eax\nret\n.section .note.GNU-stack\n"
    )
    built = Built(tmp_path, sources() | {"hot.s": assembly}, "cc -O2 main.c hot.s other.c -o a")
    assert built.offsets("a", loosened=True) == [[1, 1, 1, 1], ALL]


@slow
def test_a_script_that_fixes_codes_place_is_noticed(tmp_path):
    script = "SECTIONS { .hot : { . = ALIGN(64); . += 16; hot.o(.text) } } INSERT AFTER .text;".replace(
        "hot.o", "*hot.o"
    )
    built = Built(tmp_path, sources() | {"hot.ld": script}, "cc -O2 -c *.c; cc *.o -Wl,-T,hot.ld -o a")
    with pytest.raises(NoLayoutsError, match="does not move first"):
        built.offsets("a")


@slow
def test_programs_with_the_same_code_and_other_data_are_told_apart(tmp_path):
    source = '#include <stdio.h>\nint n = N; int main(void) { printf("at=%d", n); }'
    built = Built(tmp_path, {"n.c": source}, "for n in 5 6 7; do cc -DN=$n n.c -o out; mv out a$n; done")
    assert built.offsets("a6") == [[6, 6, 6, 6]]


def test_a_program_that_grew_after_its_link_is_refused(tmp_path):
    built = Built(tmp_path, sources(), "cc *.c -o a; echo payload >> a")
    with pytest.raises(NoLayoutsError, match="adds to a after linking"):
        built.replay("a")


CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(p C)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
add_library(hot SHARED hot.c)
set_target_properties(hot PROPERTIES VERSION 1.2 SOVERSION 1)
add_executable(a main.c other.c)
target_link_libraries(a hot)
install(TARGETS a hot RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
"""


@slow
def test_cmakes_installed_program_and_library(tmp_path):
    tool("cmake")
    script = "cmake -B b -DCMAKE_BUILD_TYPE=Release; cmake --build b; cmake --install b --strip --prefix i"
    built = Built(tmp_path, sources() | {"CMakeLists.txt": CMAKE}, script)
    assert sorted(os.path.basename(each.output) for each in built.log.links()) == ["a", "libhot.so.1.2"]
    assert built.offsets("i/lib/libhot.so.1.2", "i/bin/a")[0] == ALL
    assert built.offsets("i/bin/a")[1] == ALL
    assert Elf.read(built.folder / "i/bin/a").search_path()[1] == "$ORIGIN/../lib"


RUST = """
#[inline(never)] fn first() -> usize { first as *const () as usize % 64 / 16 }
fn main() { println!("at={},{}", first(), std::process::id as *const () as usize % 64 / 16) }
"""


@slow
def test_cargo(tmp_path):
    tool("cargo")
    files = {"src/main.rs": RUST, "Cargo.toml": "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2021'"}
    built = Built(tmp_path, files, "cargo build --release --offline --target-dir target")
    assert built.offsets("target/release/a") == [ALL, ALL]


GO = """package main
import "unsafe"
//go:noinline
func first() {}
func main() { f := first; print("at=", **(**uintptr)(unsafe.Pointer(&f)), "\\n") }
"""


@slow
def test_go(tmp_path):
    tool("go")
    files = {"main.go": GO, "go.mod": "module a\ngo 1.23\n"}
    built = Built(
        tmp_path, files, "go build -buildvcs=false -o a", GOTOOLCHAIN="local", GOPROXY="off", CGO_ENABLED="0"
    )
    (addresses,) = built.offsets("a")
    assert len(set(addresses)) == 4
