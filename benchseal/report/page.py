"""The report as a whole. `report.html` has its order and its prose; the other modules draw its parts."""

from benchseal.analysis.modes import mode_notes
from benchseal.analysis.result import Result
from benchseal.pages import render
from benchseal.report import attempts, evidence, machine, pilot, verdicts
from benchseal.report.failures import failures_html
from benchseal.report.forest import forest_html
from benchseal.report.links import Links
from benchseal.report.markup import badge, join, note
from benchseal.report.samples import samples_html
from benchseal.report.scaling import scaling_html
from benchseal.report.settings import settings_html
from benchseal.report.standing import claim_verdict
from benchseal.report.timeline import timeline_html
from benchseal.store.contents import Contents


def render_report(contents: Contents, result: Result, *, links: str = "") -> str:
    """One offline page, for a run in any state. Its size does not grow with the number of trials.

    `links` is the URL of the run's data/ folder, ending in a slash, for a page that lies elsewhere.
    """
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
        "samples": samples_html(result, replicates),
        "scaling": scaling_html(result),
        "pilot": pilot.pilot_html(contents),
        "budget": attempts.budget(result, link),
        "earlier": attempts.earlier_runs(result),
        "evidence": evidence.evidence_html(result, link),
        "machine": machine.machine_html(contents, link),
        "timeline": timeline_html(contents, replicates),
        "reproduce": attempts.reproduction(contents, result, link),
    }
    if contents.campaign.load:
        from benchseal.report.load import load_html

        parts["load"] = load_html(contents, result)
    if result.reproduces:
        from benchseal.report.original import original_html

        parts["original"] = original_html(result)
    trials = sum(len(each) for series in replicates.values() for each in series.trials.values())
    return render(
        "benchseal.report",
        "report.html",
        result=result,
        description=contents.campaign.description,
        started=attempts.moment(result.created_at),
        margin=f"{result.margin * 100:g}%",
        headline=verdicts.headline_tone(result),
        cards=verdicts.cards(result, trials),
        claims=[(badge(*claim_verdict(claim)), claim) for claim in result.claims],
        **parts,
    )
