"""The wording of a load's failed trials, of its warnings, and of replies that differ."""

from collections.abc import Iterator

from benchseal.core.judgement import Reason
from benchseal.core.load_totals import measured_batches
from benchseal.core.study import case_id
from benchseal.kinds.load.keys import load_table
from benchseal.kinds.load.settings import workload_of
from benchseal.messages import Message
from benchseal.output.messages.load import percent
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
    "client-lagged": "benchseal's client lagged in every try, at last on {found} of {needed} requests and by "
    "up to {figure}, so the times would not be the server's alone. Leave the client a core (`cpus` pins "
    "the server), lighten the load, or raise load.max_lag",
    "replies-not-streamed": "there is no {what}: {found} of {needed} replies came at once. Turn off any "
    "buffering before the server, ask for more output_tokens, or judge latency",
    "reply-not-after-due": "there is no {what}: a reply came no later than it was due",
}


def describe_unusable(reason: Reason) -> str:
    """Word the reason of an UnusableError."""
    return _UNUSABLE[reason.code].format(**reason._asdict() | {"figure": duration(reason.figure or 0)})


def load_warnings(contents: RunReader) -> Iterator[Message]:
    """Warn of unfrozen servers, short replies, overload, thin tails and unequal cache hits."""
    campaign, rows = contents.campaign, [LoadRow(**row) for row in contents.verdicts.loads]
    if running := [name for name, variant in campaign.variants.items() if not variant.service]:
        yield Message("server-not-frozen", variants=", ".join(running))
    batches = measured_batches(contents.study, contents.replicate_attempts)
    stopping = [
        variant
        for (_, variant), own in batches.items()
        if any(each.stopped for batch in own for each in batch.requests)
    ]
    if stopping and len(campaign.variants) > 1:
        yield Message("compared-per-token", variants=", ".join(dict.fromkeys(stopping)))
    for row in rows:
        if row.unserved and not load_table(campaign).seeks_capacity:
            yield Message(
                "requests-unserved",
                variant=row.variant,
                where=_at(label(row.case)),
                unserved=row.unserved,
                requests=row.requests + row.unserved,
            )
    tails = [name for name in campaign.scales() if name.endswith("_p99")]
    fewest = min(workload_of(campaign, case).requests for case in campaign.case_list()) if tails else 0
    if tails and fewest < _STEADY_P99:
        yield Message(
            "thin-tail",
            requests=fewest,
            beyond=fewest // 100,
            metrics=" and ".join(tails),
            enough=_STEADY_P99,
        )
    baselines = {case_id(each.case): each for each in rows if each.variant == campaign.baseline_name}
    for row in rows:
        ours = baselines.get(case_id(row.case), row)
        if abs((row.cached_share or 0) - (ours.cached_share or 0)) > _CACHE_GAP:
            yield Message(
                "cache-hits-differ",
                where=_at(label(row.case)),
                variant=row.variant,
                share=cached_words(row.cached_share),
                baseline=ours.variant,
                baseline_share=cached_words(ours.cached_share),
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
