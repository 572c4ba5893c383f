"""Runs of schema 1 were frozen with the standard library's glob, so the quick one must agree with it."""

import glob

import pytest
from support import posix_only

from benchseal.freeze.declared_inputs import matching

PATTERNS = [
    "**", "*", "a", "a/", "a/**", "a/**/", "**/*.txt", "**/b", "a/**/*", "*/b/*", "a**", "a/b**", "[ab]*",
    "a/?.txt", "./a/../top.txt", "link/*", "**/**", "nothing/*", "top.txt/*", "a/[[]x].txt",
    ".", "../*/top.*",
]  # fmt: skip


def slowly(root, pattern):
    for match in glob.iglob(pattern, root_dir=root, recursive=True, include_hidden=True):
        if (path := root / match).is_dir() and not pattern.endswith("**"):
            yield from slowly(path, "**")
        elif path.is_file():
            yield path


@posix_only
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_matches_what_glob_matches(tmp_path, pattern):
    root = tmp_path / "root"
    for name in ("top.txt", "ab", "a/1.txt", "a/[x].txt", "a/.hidden/2.txt", "a/b/3", "a/b/c.txt/4"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for name, target in (("link", "a/b"), ("a/broken", "nowhere"), ("a/loop", "loop"), ("a/file", "1.txt")):
        (root / name).symlink_to(target)
    for each in (pattern, f"{root}/{pattern}"):
        assert set(matching(root, each)) == set(slowly(root, each))
