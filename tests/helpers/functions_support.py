"""Campaigns of functions, and one set of their trials without the rest of a run."""

import contextlib
import itertools
import json
import sys
import textwrap

import benchseal
from benchseal.config.loader import load
from benchseal.config.selection import study_of
from benchseal.core.block_order import BlockArranger
from benchseal.runner.preflight import preflight_context


def write(folder, variants, *, code="", top="", functions='arguments = "code_:make"', tables="", blocks=3):
    """`variants` are names in the module `code_`, or names with their tables."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "code_.py").write_text(textwrap.dedent(code))
    given = variants if isinstance(variants, dict) else dict.fromkeys(variants, "")
    python = "" if "python =" in functions else f"python = {json.dumps(sys.executable)}"
    parts = [
        'name = "functions"',
        top,
        f"[functions]\n{python}\n{functions}",
        f"[measure]\nblocks = {blocks}",
        tables,
    ]
    for name, table in given.items():
        parts += [f"[variants.{name}]", "" if "function =" in table else f'function = "code_:{name}"', table]
    (folder / "campaign.toml").write_text("\n".join(parts), encoding="utf-8")
    return folder / "campaign.toml"


def one_set(file, blocks=3, configs=None):
    """Return its trials by variant, and its warnings and fairness findings by code."""
    project = load(file)
    study = study_of(project.campaign, None)
    arranger = BlockArranger(study, "key", itertools.count(1, 10**7), blocks)
    slots = arranger.step(study.groups[0], 0, 0, warmed=False, lockstep=False)
    with preflight_context(project, file.parent / ".benchseal", benchseal.Observer()) as context:
        with contextlib.closing(context.campaign.kind.open_executor(context)) as trials:
            (done,) = trials.take([slots], lambda slot: (configs or {}).get(slot.variant, {}))
        warnings = {each.code: each.message for each in context.notes.warnings}
        warnings |= {each.reason_code: (each.check, each.status) for each in context.notes.fairness}
    return {name: [each for each in done if each.variant == name] for name in study.variants}, warnings


def errors(trials):
    return [trial.error for trial in trials if trial.status != "ok"]


def write_statements(folder, setup, statements, *, top="", tables="", blocks=3):
    """`statements` are by variant."""

    def quoted(code):
        return json.dumps(textwrap.dedent(code))

    parts = [
        f'name = "statements"\n{top}',
        f"[functions]\npython = {json.dumps(sys.executable)}\nsetup = {quoted(setup)}",
        f"[measure]\nblocks = {blocks}\n{tables}",
        *(f"[variants.{name}]\nstatement = {quoted(each)}" for name, each in statements.items()),
    ]
    (folder / "campaign.toml").write_text("\n".join(parts), encoding="utf-8")
    return folder / "campaign.toml"


def write_suite(folder, code, tests):
    """A campaign of one variant, which runs the named tests of `code`."""
    (folder / "test_it.py").write_text(textwrap.dedent(code))
    ids = json.dumps([f"test_it.py::{name}" for name in tests])
    (folder / "campaign.toml").write_text(
        f'name = "suite"\ncases.test = {ids}\nvariants.only = {{}}\n'
        f'[functions]\npython = {json.dumps(sys.executable)}\npytest = ["test_it.py"]'
    )
    return folder / "campaign.toml"


def least_seconds(trials):
    """Return the shortest time of a call in trials that must all have succeeded."""
    assert errors(trials) == []
    return min(trial.values[0].value for trial in trials if trial.kind == "trial")
