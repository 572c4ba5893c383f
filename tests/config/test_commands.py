import os
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import posix_only

from benchseal.config import shell
from benchseal.config.loader import from_document
from benchseal.config.placeholders import Scope, escape_unknown, names_in
from benchseal.config.programs import find_programs
from benchseal.errors import OperationError
from benchseal.fairness.library_paths import lost_library_paths
from benchseal.masking import Masker, looks_secret, secrets_in
from benchseal.text import file_name

HOSTILE = st.text(alphabet="a é'\"\\$`;|&(){}*?~#!%=\n-", max_size=12)


@pytest.mark.parametrize(
    "text",
    [
        "${HOME}",
        "awk '{print $1}'",
        "awk '{print}'",
        '{"a": {"b": 1}}',
        "find -exec rm {} +",
        "x{1,2}",
        "%{http_code}",
    ],
)
def test_other_braces_pass_through(text):
    assert list(names_in(text)) == []
    assert Scope({"HOME": 1, "a": 1}).expand(text) == text


def test_placeholders_expand_once_and_can_be_escaped():
    scope = Scope({"n": "{m}", "m": True}, {"0.5": {"best": [7]}})
    assert scope.expand('{n} {m} {{n}} {"k":{m}} {selected.0.5.best.0}') == '{m} true {n} {"k":true} 7'
    with pytest.raises(OperationError, match="did you mean 'best'"):
        scope.expand("{selected.0.5.bets}")


@given(st.text(alphabet="{}$ab. ", max_size=14))
def test_escaped_text_expands_to_itself(text):
    escaped = escape_unknown(text, set())
    assert Scope({"a": 1, "b": 2}).expand(escaped) == text


@posix_only
@pytest.mark.parametrize(
    "template",
    [
        "printf %s <{v}>".replace("<", "A").replace(">", "Z"),
        "printf %s 'A{v}Z'",
        'printf %s "A{v}Z"',
        'printf %s "$(printf %s A{v}Z)"',
        "printf %s \"$(printf %s 'A{v}Z')\"",
    ],
)
@given(value=HOSTILE)
def test_a_value_arrives_as_it_is_in_any_quoting(template, value):
    for use_shell in (None, True):
        argv = shell.argv(template, Scope({"v": value}), shell=use_shell)
        assert subprocess.run(argv, capture_output=True, check=True).stdout.decode() == f"A{value}Z"


@posix_only
@pytest.mark.parametrize("template", ["cat <<END\n{v}\nEND", "echo `echo {v}`", "true # it's {v}\necho {v}"])
def test_a_value_is_never_code_even_where_quoting_is_misjudged(template, tmp_path):
    value = "'\"; touch hit; `touch hit` $(touch hit)\nEND\ntouch hit #"
    subprocess.run(shell.argv(template, Scope({"v": value})), cwd=tmp_path, capture_output=True, check=True)
    assert list(tmp_path.iterdir()) == []


@posix_only
@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("a 'b|c' \"d e\" f=g", False),
        ("a {x}", False),
        ("a > b", True),
        ('a "$B"', True),
        ("A=1 b", True),
        ("cd x", True),
        ("a *.c", True),
        ("a ~/b", True),
    ],
)
def test_a_shell_is_used_only_when_needed(text, needs):
    assert shell.needs_shell(text) == needs


@posix_only
@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("A=1 cat < input | ./bench && exec sub/inner", ["cat", "./bench", "sub/inner"]),
        ("python -S -X utf8 script input", ["python", "script"]),
        ("python -m json.tool input", ["python"]),
        ("sh -e script", ["sh", "script"]),
        ("cd sub && ./inner", ["./inner"]),
        ("env A=1 nice -n 1 ./bench input", ["env", "nice", "./bench"]),
        (["sh", "-c", "./bench > input"], ["sh", "./bench"]),
    ],
)
def test_the_programs_and_scripts_of_a_command_are_found(tmp_path, command, files):
    (tmp_path / "sub").mkdir()
    for name, mode in (("bench", 0o755), ("sub/inner", 0o755), ("script", 0o644), ("input", 0o644)):
        (tmp_path / name).touch(mode)
    assert [
        each.word
        for each in find_programs(command, Scope({}), tmp_path, os.environ, use_shell=None)
        if each.path
    ] == files


@given(st.text(max_size=300))
def test_any_name_becomes_one_safe_path_component(name):
    safe = file_name(name)
    assert 0 < len(safe.encode()) < 140
    assert not set(safe) & set('/\\:%"\n\0')
    assert safe == safe.strip(". ")


def test_secret_names_are_told_from_lookalikes():
    assert all(map(looks_secret, ["HF_TOKEN", "api-key", "dbPassword", "AWS_SECRET_ACCESS_KEY", "WANDB_KEY"]))
    assert not any(
        map(
            looks_secret,
            ["max_tokens", "TOKENIZERS_PARALLELISM", "key", "sort_key", "SSH_AUTH_SOCK", "ms_per_token"],
        )
    )


@pytest.mark.parametrize(
    "text",
    [
        "--password=a$bcdef1",
        "-H 'x-api-key: abcdef1'",
        "Authorization: Basic abcdef1",
        '{"api_key":"abcdef1"}',
        "-Dapi.key=abcdef1",
    ],
)
def test_other_ways_to_type_a_secret(text):
    assert "cdef1" not in Masker(secrets_in({}, [text])).text(text)


def test_a_secret_is_masked_inside_shell_quotes():
    argv = shell.argv("run {password} > out", Scope({"password": "it's-s3cret"}))
    assert "s3cret" not in Masker(["it's-s3cret"]).text(argv[-1])


def test_secrets_typed_into_commands_are_found():
    text = (
        "X_TOKEN=abcdef1 run --api-key ghijkl2 pg://me:mnopqr3@db -H 'Authorization: "
        "Bearer stuvwx4' --max-tokens 1000000"
    )
    assert (
        Masker(secrets_in({}, [text])).text(text)
        == "X_TOKEN=*** run --api-key *** pg://me:***@db -H 'Authorization: Bearer ***' --max-tokens 1000000"
    )


@posix_only
def test_on_macos_library_paths_reach_the_loader_through_a_shell_or_fail(tmp_path, monkeypatch):
    monkeypatch.setattr("benchseal.config.project.sys", SimpleNamespace(platform="darwin"))
    (tmp_path / "wrap").write_text("#!/bin/sh\n")
    (tmp_path / "wrap").chmod(0o755)
    variants = {"a": {"command": "echo $DYLD_LIBRARY_PATH"}, "b": {"command": ["./wrap"]}}
    project = from_document(
        {"name": "x", "library_paths": ["my lib"], "variants": variants}, tmp_path, None, {}
    )
    command = project.command("command", variants["a"]["command"], "a", project.scope)
    assert command.env["DYLD_LIBRARY_PATH"] == str(tmp_path / "my lib")
    assert subprocess.check_output(command.argv, env={}, text=True).strip() == str(tmp_path / "my lib")
    assert [(each.check, each.status, each.details) for each in lost_library_paths(project)] == [
        ("code", "failed", {"key": "variants.b.command"})
    ]
