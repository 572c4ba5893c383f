"""Finding the code that defines each benchmark in a source file, to tell when a change has edited it.

It reads tokens and balances brackets, and parses no language. Code that it cannot follow is left out.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

_COMMENT, _STRING = r"//[^\n]*|/\*.*?\*/", r'"(?:\\.|[^"\\])*"|`[^`]*`'
_C_TOKEN = re.compile(rf"{_COMMENT}|({_STRING}|'(?:\\.\w*|[^'\\])'|\w+|\S)", re.DOTALL)
_JS_TOKEN = re.compile(rf"{_COMMENT}|({_STRING}|'(?:\\.|[^'\\\n])*'|\w+|\S)", re.DOTALL)
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_QUOTES = "\"'`"

Tokens = Sequence[str]


class Definition(NamedTuple):
    """A piece of code that defines one benchmark or several."""

    names: str  # a regular expression that matches their names
    code: str  # without what a formatter may change
    is_guess: bool = False  # its name is computed, so it counts only for benchmarks that no other matches


def is_edited(name: str, before: Sequence[Definition], after: Sequence[Definition]) -> bool:
    """Whether a benchmark's code was replaced. Several may fit its name, so adding one edits nothing."""
    old, new = (_code_of(name, each) for each in (before, after))
    return bool(old - new and new - old)


def _code_of(name: str, definitions: Sequence[Definition]) -> set[str]:
    fitting = [each for each in definitions if re.fullmatch(each.names, name)]
    return {each.code for each in fitting if not each.is_guess} or {each.code for each in fitting}


def in_go(path: PurePosixPath, text: str) -> Iterator[Definition]:
    """Yield the `Benchmark` functions of a test file."""
    tokens, package = _tokens(_C_TOKEN, text), "" if str(path.parent) == "." else f"{path.parent}."
    for place, name in enumerate(tokens[1:], 1):
        is_benchmark = tokens[place - 1] == "func" and name.startswith("Benchmark")
        if is_benchmark and (body := _body_after(tokens, place + 1)):
            yield Definition(f"{re.escape(package + name)}(/.*)?", _code(body))


def in_google_benchmark(_: PurePosixPath, text: str) -> Iterator[Definition]:
    """Yield the functions that take a `State`, under their own names and those that `Name` gives them."""
    tokens = _tokens(_C_TOKEN, text)
    titles = list(_titles_given(tokens))
    for place, token in enumerate(tokens[:-1]):
        if tokens[place + 1] != "(" or not token.isidentifier():
            continue
        names = [re.escape(token), *(title for words, title in titles if token in words)]
        parameters = place + 1
        if re.fullmatch(r"BENCHMARK_\w*F", token) and len(arguments := _bracketed(tokens, parameters)) > 4:
            fixture, method = arguments[1], arguments[arguments.index(",") + 1] if "," in arguments else ""
            names = [f"{re.escape(fixture)}(<.*>)?/{re.escape(method)}"]
            parameters += len(arguments)
        takes_state = re.match(r"\((::)?(benchmark::)?State&", "".join(tokens[parameters : parameters + 8]))
        if takes_state and (body := _body_after(tokens, parameters)):
            yield Definition(f".*:({'|'.join(names)})([</].*)?", _code(body))


def _titles_given(tokens: Tokens) -> Iterator[tuple[Tokens, str]]:
    """Yield the words of each `BENCHMARK(…)` that is renamed, and a pattern of its new name."""
    registered: Tokens = ()
    for place, token in enumerate(tokens[:-2]):
        if token.startswith("BENCHMARK"):
            registered = _bracketed(tokens, place + 1)
        elif (token, tokens[place + 1], tokens[place + 2][0]) == ("Name", "(", '"'):
            yield registered, re.escape(tokens[place + 2][1:-1])


def in_criterion(path: PurePosixPath, text: str) -> Iterator[Definition]:
    """Yield the calls of `bench_function` and `bench_with_input`."""
    target = path.parent.name if path.name == "main.rs" else path.stem
    for title, code in _calls(_tokens(_C_TOKEN, text), ("bench_function", "bench_with_input")):
        if title:
            yield Definition(f".*[:/]{_title_pattern(title)}(/.*)?", code, "{" in title)
        else:
            yield Definition(f".*/{re.escape(target)}:.*", code, is_guess=True)


def in_vitest(path: PurePosixPath, text: str) -> Iterator[Definition]:
    """Yield the calls of `bench`."""
    for title, code in _calls(_tokens(_JS_TOKEN, text), ("bench",)):
        own = _title_pattern(title) if title else ".*"
        names = rf"(.* > )?{re.escape(str(path))} > (.* > )?{own}( #\d+)?"
        yield Definition(names, code, not title or "{" in title)


def _calls(tokens: Tokens, functions: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each call's title, which is the first string in its first argument or empty, and its code."""
    for place, token in enumerate(tokens[:-1]):
        if token in functions and tokens[place + 1] == "(" and "," in (call := _bracketed(tokens, place + 1)):
            strings = (each[1:-1] for each in call[: call.index(",")] if each[0] in _QUOTES)
            yield next(strings, ""), _code(call)


def _title_pattern(title: str) -> str:
    """Return the pattern of a title, in which a placeholder such as `{size}` or `${size}` is anything."""
    return ".*".join(map(re.escape, re.split(r"\$?\{[^}]*\}", title)))


def _tokens(pattern: re.Pattern[str], text: str) -> list[str]:
    return list(filter(None, pattern.findall(text)))


def _bracketed(tokens: Tokens, start: int) -> Tokens:
    """Return the tokens from the bracket at `start` to its partner, or none if there is no such pair."""
    depth = 0
    for place in range(start, len(tokens)):
        depth += _DEPTH.get(tokens[place], 0)
        if depth <= 0:
            return tokens[start : place + 1] if place > start else ()
    return ()


def _body_after(tokens: Tokens, parameters: int) -> Tokens:
    """Return the braces that follow a function's parameters, or nothing for a mere declaration."""
    start = parameters + len(_bracketed(tokens, parameters))
    return _bracketed(tokens, start) if "".join(tokens[start : start + 1]) == "{" else ()


def _code(tokens: Tokens) -> str:
    """Join tokens, less the separators and the kinds of quote that a formatter chooses."""
    return " ".join(each.strip(_QUOTES) for each in tokens if each not in ",;")
