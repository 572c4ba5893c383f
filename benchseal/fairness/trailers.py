"""Reading what the compared commits accept in their `Benchseal-Accept:` trailers."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from benchseal.config.project import Project
from benchseal.core.fairness import CHECKS
from benchseal.core.study import AcceptedSlowdown
from benchseal.revisions.git import Repository
from benchseal.schemas.revision import Revision, Trailer

_FORMAT = "%x00%H%x00%(trailers:key=Benchseal-Accept,valueonly,unfold)%x00"


def with_trailers(project: Project) -> Project:
    """Return the project with the trailers of the commits that each variant has and the baseline lacks."""
    if (baseline := project.checkouts.get(project.campaign.baseline_name)) is None:
        return project
    repository, checkouts = Repository.around(project.root), {}
    for name, checkout in project.checkouts.items():
        found = tuple(read_trailers(repository, baseline.revision.commit, checkout.revision.commit))
        checkouts[name] = replace(checkout, revision=checkout.revision.model_copy(update={"trailers": found}))
    return replace(project, checkouts=checkouts)


def accepting_checks(project: Project) -> Project:
    """Return the project with the checks accepted that its revisions' trailers name."""
    named = {each.accepts for checkout in project.checkouts.values() for each in checkout.revision.trailers}
    return project.accepting(check for check in CHECKS if check in named)


def accepted_slowdowns(revisions: Mapping[str, Revision]) -> list[AcceptedSlowdown]:
    """Return the slowdowns that the variants' trailers accept, for the frozen study."""
    return [
        AcceptedSlowdown(variant, each.commit, list(each.words))
        for variant, revision in revisions.items()
        for each in revision.trailers
        if each.accepts == "slowdown"
    ]


def read_trailers(repository: Repository, first: str, last: str) -> Iterator[Trailer]:
    """Yield the trailers of the commits that `last` has and `first` lacks, oldest first."""
    options = ("--reverse", "--encoding=UTF-8", "-i", "--grep=Benchseal-Accept", f"--format={_FORMAT}")
    listing = repository.ask("-c", "trailer.separators=:", "rev-list", *options, f"{first}..{last}", "--")
    parts = listing.encode("utf-8", "replace").decode().split("\0")
    for commit, values in zip(parts[1::3], parts[2::3], strict=True):
        for value in values.splitlines():
            yield from parse(commit, value)


def parse(commit: str, value: str) -> Iterator[Trailer]:
    """Yield what one trailer accepts. Commas part its items, as in `answer, slowdown n=10 mode=fast, n=20`.

    A commit cannot be corrected, so what is not understood accepts nothing, and is no error.
    """
    lexer = shlex.shlex(value, posix=True, punctuation_chars=",")
    lexer.whitespace_split, lexer.commenters = True, ""
    items: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word == ",":
                items.append([])
            else:
                items[-1].append(word)
    except ValueError:  # a quote is left open
        items = [[value]]
    names_cases = False
    for first, *rest in filter(None, items):
        checks = [each for each in CHECKS if each in map(str.lower, (first, *rest))]
        if first.lower() == "slowdown":
            names_cases = bool(rest)
            yield Trailer(commit=commit, accepts="slowdown", words=tuple(rest))
        elif len(checks) == 1 + len(rest):
            yield from (Trailer(commit=commit, accepts=each) for each in checks)
        else:
            yield Trailer(commit=commit, accepts="slowdown" if names_cases else None, words=(first, *rest))
