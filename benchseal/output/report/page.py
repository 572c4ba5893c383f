"""The report as a whole. `report.html` has its order and its prose; the other modules draw its parts."""

from benchseal.output.messages import fairness
from benchseal.output.messages.lockstep_and_layouts import mode_notes
from benchseal.output.messages.warning_groups import not_checked_line
from benchseal.output.pages import render
from benchseal.output.report import attempts, evidence, machine, pilot, verdicts
from benchseal.output.report.failures import failures, failures_html
from benchseal.output.report.forest import forest_html
from benchseal.output.report.links import Links
from benchseal.output.report.markup import badge, join, note
from benchseal.output.report.ranking import claim_verdict
from benchseal.output.report.samples import samples_html
from benchseal.output.report.scaling import scaling_html
from benchseal.output.report.settings import settings_html
from benchseal.output.report.timeline import timeline_html
from benchseal.output.shown_result import shown_result
from benchseal.schemas.result import Result
from benchseal.store.reader import RunReader


def render_report(contents: RunReader, result: Result, *, links: str = "") -> str:
    """Render one offline page, for a run in any state. Its size does not grow with the number of trials.

    `links` is the URL of the run's data/ folder, ending in a slash, for a page that lies elsewhere.
    """
    result = shown_result(result, contents)
    link, replicates = Links(contents.data, links), contents.observations
    parts = {
        "failures": failures_html(contents, link),
        "settings": settings_html(contents),
        "overview": verdicts.overview(result),
        "forest": forest_html(result),
        "modes": join(map(note, mode_notes(result))),
        "reasons": verdicts.reasons(result),
        "unfinished": verdicts.unfinished(result),
        "levels": verdicts.levels(result),
        "explanations": evidence.explanations_html(contents, result),
        "samples": samples_html(result, replicates, failures(contents)),
        "scaling": scaling_html(result),
        "pilot": pilot.pilot_html(contents),
        "budget": attempts.budget(result, link),
        "earlier": attempts.earlier_runs(result),
        "evidence": evidence.evidence_html(result, link),
        "machine": machine.machine_html(contents, link),
        "timeline": timeline_html(contents, replicates),
        "reproduce": attempts.reproduction(contents, result, link),
    }
    if result.reproduces:
        from benchseal.output.report.reproduction import original_html

        parts["original"] = original_html(result)
    trials = sum(len(each) for series in replicates.values() for each in series.trials.values())
    return render(
        "benchseal.output.report",
        "report.html",
        result=result,
        description=contents.campaign.description,
        started=attempts.moment(result.created_at),
        margin=f"{result.margin * 100:g}%",
        headline=verdicts.headline_tone(result),
        cards=verdicts.cards(result, trials),
        checks=[(badge(each.title.lower(), each.tone), each.text) for each in fairness.lines(result)]
        + [(badge("not checked", "plain"), text) for text in [not_checked_line(result)] if text],
        claims=[(badge(*claim_verdict(claim)), claim) for claim in result.claims],
        sections=list(contents.campaign.kind.report_sections(contents, result)),
        **parts,
    )
