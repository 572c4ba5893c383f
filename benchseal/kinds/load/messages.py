"""The wording of a load's failed trials, of its warnings, and of replies that differ."""

from collections.abc import Iterator

from benchseal.core.judgement import Reason
from benchseal.core.study import case_id
from benchseal.kinds.load.settings import workload_of
from benchseal.output.messages.load import percent
from benchseal.records import Caveat
from benchseal.schemas.result import LoadRow
from benchseal.store.reader import RunReader
from benchseal.text import count, duration, label

_STEADY_P99 = 1000  # requests, of which ten lie beyond it
_CACHE_GAP = 0.1  # of the prompts' tokens
_UNUSABLE = {
    "request-failed": "request {found} {what}",
    "requests-unfinished": "the requests did not all end",
    "replies-without-text": "{found} of {needed} replies had no text; ask for more output_tokens, or other "
    "prompts",
    "client-lagged": "benchseal's client lagged on {found} of {needed} requests, by up to {figure}, so the "
    "times would not be the server's alone. Leave the client a core (`cpus` pins the server), lighten the "
    "load, or raise load.max_lag",
    "no-goodput": "no request kept to load.limits, and a ratio needs a goodput above zero; raise the limits, "
    "or lighten the load",
    "replies-not-streamed": "there is no {what}: {found} of {needed} replies came at once. Turn off any "
    "buffering before the server, ask for more output_tokens, or judge latency",
    "reply-not-after-due": "there is no {what}: a reply came no later than it was due",
}


def describe_unusable(reason: Reason) -> str:
    """Word the reason of an UnusableError."""
    return _UNUSABLE[reason.code].format(**reason._asdict() | {"figure": duration(reason.figure or 0)})


def load_caveats(contents: RunReader) -> Iterator[Caveat]:
    """Warn of servers that are not frozen, thin tails, unequal cache hits, and a model that changed."""
    campaign, rows = contents.campaign, [LoadRow(**row) for row in contents.verdicts.loads]
    if running := [name for name, variant in campaign.variants.items() if not variant.service]:
        yield Caveat(
            code="server-not-frozen",
            message=f"benchseal did not start the server of {', '.join(running)}. Its program, model and "
            "flags are not frozen, others may have used it, and the interval does not cover how one start "
            "differs from the next. Put its version and flags in `description`.",
        )
    tails = [name for name in campaign.scales() if name.endswith("_p99")]
    fewest = min(workload_of(campaign, case).requests for case in campaign.case_list()) if tails else 0
    if tails and fewest < _STEADY_P99:
        yield Caveat(
            code="thin-tail",
            message=f"A trial has {fewest} requests, so only {fewest // 100} of them lie beyond "
            f"{' and '.join(tails)}. Each variant's own figure is rough, and tends to be low. Raise "
            f"load.requests to {_STEADY_P99:,} before quoting it.",
        )
    baselines = {case_id(each.case): each for each in rows if each.variant == campaign.baseline_name}
    for row in rows:
        ours = baselines.get(case_id(row.case), row)
        if abs((row.cached_share or 0) - (ours.cached_share or 0)) > _CACHE_GAP:
            yield Caveat(
                code="cache-hits-differ",
                message=f"Of the prompts' tokens{_at(label(row.case))}, {row.variant} took "
                f"{cached_words(row.cached_share)} from its cache, and {ours.variant} "
                f"{cached_words(ours.cached_share)}. Unless caching is what you compare, set it alike.",
            )
    for row in (each for each in rows if len(each.models) > 1):
        yield Caveat(
            code="model-changed",
            message=f"The server of {row.variant} answered as {' and as '.join(row.models[:2])}, so its "
            "figures may mix two models. See that nothing redeploys it during a run.",
        )


def _at(case: str) -> str:
    """Write ` at CASE`, or nothing for a campaign without cases."""
    return f" at {case}" if case else ""


def cached_words(share: float | None) -> str:
    """Word the share of tokens that came from a server's cache."""
    return "an unreported share" if share is None else percent(share)


def answers_differ(why: Reason, bar: float | None) -> str:
    """Say on what share of the requests the replies agreed.

    `bar` is given when the variant fell short of it.
    """
    found = (
        f"{why.who} and the baseline gave the same reply to {percent(why.figure or 0)} of "
        f"{count(why.found or 0, 'request')}{_at(why.what)}"
        + (f", short of the {bar * 100:g}% in answers.agree_at_least" if bar else "")
    )
    if why.other is None:
        return f"{found}; either may be the one that is wrong"
    found += f", and the baseline agreed with itself on {percent(why.other)}"
    if bar and why.other < bar:
        return f"{found}, so no variant could reach that; make decoding repeatable, or lower the bar"
    return f"{found}; either may be the one that is wrong, and load.store_text keeps the replies to compare"
