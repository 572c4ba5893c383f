"""The report as a whole. `report.html` has its order and its prose; the other modules draw its parts."""

from benchseal.output.failed_trials import failures
from benchseal.output.messages.wording import full_stop
from benchseal.output.pages import render
from benchseal.output.report import attempts, evidence, first_screen, machine, pilot, verdicts
from benchseal.output.report.candidates import candidates_html
from benchseal.output.report.failures import failures_html
from benchseal.output.report.forest import forest_html
from benchseal.output.report.links import Links
from benchseal.output.report.markup import short
from benchseal.output.report.samples import samples_html
from benchseal.output.report.scaling import scaling_html
from benchseal.output.report.settings import settings, settings_html
from benchseal.output.report.timeline import timeline_html
from benchseal.output.view import view_of
from benchseal.schemas.loop import read_loop
from benchseal.schemas.result import Result
from benchseal.store.reader import RunReader
from benchseal.text import count, duration

_MOST_NOTES = 12


def render_report(contents: RunReader, result: Result, *, links: str = "") -> str:
    """Render one offline page, for a run in any state. Its size does not grow with the number of trials.

    `links` is the URL of the run's data/ folder, ending in a slash, for a page that lies elsewhere.
    """
    view, link, replicates = view_of(result, contents), Links(contents.data, links), contents.observations
    shown, compared, failed = view.result, settings(contents), failures(contents)
    parts = {
        "problems": first_screen.problems_html(view),
        "checks": first_screen.checks_html(view),
        "figures": first_screen.figures_html(view),
        "caveats": first_screen.caveats_html(view),
        "notes": first_screen.lines_html(view.details, _MOST_NOTES),
        "candidates": candidates_html(view),
        "failures": failures_html(failed, link),
        "settings": settings_html(compared, len(contents.campaign.variants)),
        "overview": verdicts.overview(view),
        "forest": forest_html(view),
        "reasons": verdicts.reasons(shown),
        "unfinished": verdicts.unfinished(shown),
        "levels": verdicts.levels(shown),
        "explanations": evidence.explanations_html(contents, shown),
        "samples": samples_html(shown, replicates, failed),
        "scaling": scaling_html(view),
        "pilot": pilot.pilot_html(contents),
        "budget": attempts.budget(shown, link),
        "earlier": attempts.earlier_runs(shown),
        "evidence": evidence.evidence_html(shown, link),
        "machine": machine.machine_html(contents, link),
        "timeline": timeline_html(contents, replicates),
        "reproduce": attempts.reproduction(contents, shown, link),
    }
    if loop := read_loop(contents.data):
        from benchseal.output.report.loop import loop_html

        parts["tries"] = loop_html(loop)
    if result.reproduces:
        from benchseal.output.report.reproduction import original_html

        parts["original"] = original_html(contents, result)
    trials = sum(len(each) for series in replicates.values() for each in series.trials.values())
    title = first_screen.title(view)
    about = [
        f"{count(trials, 'measured trial')}, {duration(result.budget.spent_seconds)} in all",
        attempts.moment(result.created_at),
        f"run {result.run_id} of {result.name}",
        result.status,
    ]
    return render(
        "benchseal.output.report",
        "report.html",
        view=view,
        result=shown,
        title=title,
        heading=first_screen.with_names_as_code(title, view),
        command=short(compared.shared.get("command", "")),
        answer=first_screen.with_names_as_code(full_stop(view.answer.text), view),
        tone=first_screen.answer_tone(view),
        about=" · ".join(about),
        description=contents.campaign.description,
        margin=f"{result.margin * 100:g}%",
        sections=list(contents.campaign.kind.report_sections(contents, shown)),
        **parts,
    )
