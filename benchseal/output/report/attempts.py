"""The run's own history: its attempts against the budget, the runs before it, and how to repeat it."""

from markupsafe import Markup

from benchseal.output.messages.wording import NOT_OF_SPEED
from benchseal.output.pages import time_scale
from benchseal.output.report.links import Links
from benchseal.output.report.markup import (
    aside,
    badge,
    facts,
    fill,
    fold,
    grid,
    join,
    note,
    plot,
    short,
    table,
    tick_labels,
    tone,
    upright,
)
from benchseal.schemas import documents, ledger
from benchseal.schemas.combined import PLAN_LABEL
from benchseal.schemas.result import AttemptResult, EarlierRun, Result, better_word
from benchseal.store.reader import RunReader
from benchseal.text import count, duration, label

_ATTEMPT_FILES = ("failure.txt", documents.SAMPLES, "commands.json", documents.STATUS)
_PLAN_FILES = (
    documents.RESULT,
    documents.CAMPAIGN,
    documents.FROZEN,
    documents.SOURCES,
    documents.SELECTION,
    documents.LEDGER,
)


def moment(stamp: str) -> str:
    """Write a timestamp to the minute, in UTC."""
    return f"{stamp[:16].replace('T', ' ')} UTC"


def budget(result: Result, link: Links) -> Markup:
    """Draw the attempts end to end against the budget, in the order in which they were charged."""
    total, spent = result.budget.total_seconds, result.budget.spent_seconds
    whole = spent >= total / 8  # otherwise the unused budget would squeeze the attempts out of sight
    scale = time_scale(0, max(total, spent) if whole else spent, ticks=5)
    rows, start = [], 0.0
    for each in result.attempts:
        left, right = scale.at(start), scale.at(start + each.charged_seconds)
        limit = scale.at(start + each.limit_seconds) - left
        marks = grid(scale) + (upright(scale.at(total), "claim") if whole else "")
        marks += f'<rect class="limit" x="{left}%" width="{limit:.2f}%" y="14" height="14"/>' if whole else ""
        place = f'x="{min(left, 99.7)}%" width="{max(right - left, 0.3):.2f}%"'  # never too thin to see
        marks += f'<rect class="bar {tone(each.status)}" {place} y="14" height="14"/>'
        again = f", attempt {each.attempt}" if each.attempt > 1 or each.status != "complete" else ""
        rows.append(
            fill(
                '<div class="row"><div class="name">{}{}</div><div class="marks">{}</div>'
                '<div class="figure"><b>{}</b>{}</div><div class="word">{}</div>{}</div>\n',
                each.phase + again,
                aside(f"of run {each.run_id}" if each.run_id != result.run_id else moment(each.started_at)),
                plot(marks, 42),
                duration(each.charged_seconds),
                aside(f"limit {duration(each.limit_seconds)}"),
                badge(each.status),
                _attempt_details(each, link),
            )
        )
        start += each.charged_seconds
    begun = {each.phase for each in result.attempts if each.run_id == result.run_id}
    never = ", ".join(phase for phase in ledger.PHASES if phase not in begun)
    return fill(
        '<div class="forest"><div class="row axis"><div class="marks">{}</div></div>\n{}</div>{}',
        plot(tick_labels(scale), 17) if rows else "",
        join(rows),
        note("A pale bar is an attempt's limit, and the dashed line is the total." if whole else "")
        + note(never and f"Never started: {never}."),
    )


def _attempt_details(attempt: AttemptResult, link: Links) -> Markup:
    """Show an attempt's error, its reviews and, unless it completed, its files."""
    parts = [fill("<pre>{}</pre>", short(attempt.error, 3000))] if attempt.error else []
    for review in attempt.reviews:
        added = f", adding {duration(review.added_seconds)} to the budget" if review.added_seconds else ""
        parts.append(fill("<p><b>Review</b> ({}{}): {}</p>", moment(review.at), added, review.reason))
    if attempt.status != "complete":
        parts.append(link.files(attempt.folder, _ATTEMPT_FILES))
    return fill('<div class="story">{}</div>', join(parts)) if any(parts) else Markup()


def _verdict_counts(run: EarlierRun, result: Result) -> str:
    """Count an earlier run's verdicts.

    The counts have no units, so they speak of speed only if every metric here is a time.
    """
    if run.status != "complete":
        return ""
    timed = {better_word(each.unit) for each in result.measurements} == {"faster"}
    words = {} if timed else NOT_OF_SPEED
    return ", ".join(f"{amount} {words.get(word, word)}" for word, amount in run.verdicts.items())


def earlier_runs(result: Result) -> Markup:
    """Tabulate the campaign's other runs in the store."""
    rows = [
        (
            fill("<code>{}</code>", each.run_id),
            badge(each.status),
            {True: "the same", False: "different", None: "unknown"}[each.same_inputs],
            join(
                [
                    short(each.summary, 400),
                    aside(_verdict_counts(each, result)),
                ]
            ),
            join(map(badge, sorted(set(each.claims))), " "),
        )
        for each in reversed(result.earlier_runs)
    ]
    if not rows:
        return Markup()
    title = count(result.earlier_runs_total, "other run") + " of this campaign in the store"
    title += f", of which these are the newest {len(rows)}" if result.earlier_runs_total > len(rows) else ""
    return fold(title, table(("Run", "Status", "Inputs", "Result", "Claims"), rows), shown=len(rows) <= 12)


def reproduction(contents: RunReader, result: Result, link: Links) -> Markup:
    """Show how to measure the run again, with its hashes and links to its files."""
    campaign, host = contents.campaign, result.machine
    dirty = ", with uncommitted changes" if host and host.git_dirty else ""
    known = {
        "Git commit": host and host.git_commit and fill("<code>{}</code>{}", host.git_commit, dirty),
        "Variables": short(label({**campaign.vars, **contents.info.overrides}), 2000),
        "Freeze": result.freeze_sha256 and fill("<code>{}</code>", result.freeze_sha256),
        "Inputs": result.inputs_sha256 and fill("<code>{}</code>", result.inputs_sha256),
        "Follows run": result.follows,
        "Earlier seals": join((fill("<code>{}</code>", each) for each in result.earlier_seals), " "),
        "Started by": label({key: each for key, each in contents.info.labels.items() if key != PLAN_LABEL}),
        "The record": link.files("", _PLAN_FILES),
        "Raw samples": link.files("", (f"{phase}/{documents.SAMPLES}" for phase in ledger.PHASES)),
    }
    again = fill(
        "<p>To measure it again, from an archive that was exported <code>--with-sources</code>:</p>"
        "<pre>benchseal reproduce ARCHIVE</pre>"
        '<p class="note">For any other, add <code>--repo</code> with your copy of the project. '
        "This run was made, in its author's folder, by:</p><pre>{}</pre>",
        contents.info.invocation,
    )
    return again + facts(known)
