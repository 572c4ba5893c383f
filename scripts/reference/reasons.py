"""reasons.md: every reason code and warning, from the code that words it and from reasons.toml."""

import ast
import inspect
import re
import tomllib
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from string import Formatter
from typing import Any

import benchseal
from benchseal.output.messages import catalogue, fairness
from scripts.reference import markdown
from scripts.reference.markdown import anchor, described, page_of, table

_INTRODUCTION = """\
Every verdict, check and warning has a code, which stays the same in later releases while its sentence may
change. `--json` gives it as `reason_code`, or as a warning's `code`. In the sentences below, a word in
*italics* stands for a name or a figure of your run."""
_WHERE = "it to scripts/reference/reasons.toml"
_FEWEST_WORDS = 4  # of its own, in a template that is to serve as a description


def page() -> str:
    """Return the page."""
    written = tomllib.loads(Path(__file__).with_name("reasons.toml").read_text(encoding="utf-8"))
    warnings = written.pop("Warnings")
    sections = {heading: _written_section(heading, each) for heading, each in written.items()}
    for check, templates in fairness._TEMPLATES.items():
        sections[f"The {check} check"] = _check_section(check, templates)
    sections["Warnings"] = f"{warnings['about']}\n\n{table(('Code', 'Says'), _warnings(warnings))}"
    index = " · ".join(f"[{heading}]({anchor(heading)})" for heading in sections)
    parts = [_INTRODUCTION, index, *(f"## {heading}\n\n{text}" for heading, text in sections.items())]
    return page_of("Reason codes", "benchseal/output/messages and scripts/reference/reasons.toml", parts)


def _written_section(heading: str, section: Mapping[str, Any]) -> str:
    """Return a section of reasons.toml, and note any code that it lacks or that the source no longer has."""
    codes, root = section["codes"], Path(benchseal.__file__).parent
    worded = [
        code for place in section["worded_in"] for code in _codes_at(resolve_name(f"benchseal.{place}"))
    ]
    for code in worded:
        described("".join(codes.get(code, ())), f"The code {code} of {heading}", _WHERE)
    source = "".join((root / name).read_text(encoding="utf-8") for name in section.get("also_in", ()))
    for code in codes:
        if code not in worded and f'"{code.removeprefix("pilot-")}"' not in source:
            markdown.problems.append(f"{heading} has no code {code}. Remove it from reasons.toml.")
    rows = ((f"`{code}`", meaning, "".join(step)) for code, (meaning, *step) in codes.items())
    return f"{section['about']}\n\n{table(('Code', 'Means', 'What to do'), rows)}"


def _codes_at(place: Any) -> Iterator[str]:
    """Yield the keys of a dict, the values of a Literal, or the codes that a function's `match` takes."""
    if not inspect.isfunction(place):
        yield from typing.get_args(place) or place
        return
    for node in ast.walk(ast.parse(inspect.getsource(place))):
        if isinstance(node, ast.match_case):
            first = node.pattern.patterns[0] if isinstance(node.pattern, ast.MatchSequence) else node.pattern
            yield from (each.value for each in ast.walk(first) if isinstance(each, ast.Constant))


def _check_section(check: str, templates: Mapping[str, str]) -> str:
    """Return the section of a fairness check. A failure's template has its next step on a second line."""
    advice = {"accept": f"pass `--accept {check}`", "build": "give `--build`"}
    rows = []
    for code, template in templates.items():
        meaning, _, step = _words(template, advice).partition("\n")
        rows.append((f"`{code}`", meaning[0].upper() + meaning[1:].rstrip(".") + ".", step))
    about = f"In `fairness`, for [this check](../concepts/fairness.md#{check})."
    return f"{about}\n\n{table(('Code', 'Says', 'What to do'), rows)}"


def _warnings(section: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each warning's code, with its text in reasons.toml or else its sentences in the catalogue."""
    topics = [
        each.MESSAGES for each in catalogue.TOPICS if each not in (catalogue.errors, catalogue.settings)
    ]
    keys = [key for entries in (*topics, *catalogue.kind_entries()) for key in entries]
    codes = {key.partition(".")[0] for key in keys}
    for code in {*section["codes"], *section["clauses"]} - codes:
        markdown.problems.append(f"There is no warning {code}. Remove it from reasons.toml.")
    for code in sorted(codes - set(section["clauses"])):
        own = [code] if code in keys else [key for key in keys if key.startswith(f"{code}.")]
        text = section["codes"].get(code) or " Or: ".join(_words(_template(key), {}) for key in own)
        says_enough = len(re.sub(r"\*.*?\*", "", text).split()) >= _FEWEST_WORDS
        yield f"`{code}`", described(text if says_enough else None, f"The warning {code}", _WHERE)


def _template(key: str) -> str:
    entry = catalogue.find_entry(key)
    return entry if isinstance(entry, str) else entry["terminal"]


def _words(template: str, known: Mapping[str, str]) -> str:
    """Fill in a template with the settings that it advises, and the names of its other parameters."""
    pieces = []
    for literal, name, spec, _ in Formatter().parse(template):
        pieces.append(literal.replace("*", r"\*"))
        if name and name.startswith("@"):
            pieces.append(_words(_template(name[1:]), known))
        elif name and spec and spec.startswith("count "):
            pieces.append(f"*N* {spec.removeprefix('count ')}s")
        elif name and not re.search(r"[a-zA-Z.]$", literal):  # one with no space before it is optional
            pieces.append(known.get(name) or f"*{'variant' if name == 'who' else name.replace('_', ' ')}*")
    return "".join(pieces).replace("**", "* *")
