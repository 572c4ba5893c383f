"""A result's claims as JUnit XML, for a CI system's test view."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from benchseal.output.messages import fairness, warning_groups
from benchseal.output.result_table import table_rows
from benchseal.schemas.result import FailOn, Overall, Result
from benchseal.text import plain


def junit(result: Result, fail_on: FailOn = "undecided") -> str:
    """Return a test for the run, its fairness and each claim. All pass exactly when `run` would exit 0."""
    name, seconds = plain(result.name), f"{result.budget.spent_seconds:.3f}"
    root = Element("testsuites", name="benchseal")
    suite = SubElement(root, "testsuite", name=name, time=seconds, timestamp=plain(result.created_at[:19]))
    properties = SubElement(suite, "properties")
    for key, value in (("run_id", result.run_id), ("freeze_sha256", result.freeze_sha256)):
        if value:
            SubElement(properties, "property", name=key, value=plain(value))
    run = SubElement(suite, "testcase", classname=name, name="the run completes", time=seconds)
    if result.status != "complete":
        error = SubElement(run, "error", type=result.status, message=plain(result.summary))
        error.text = plain(result.error or result.summary)
    checks = [plain(each) for each in fairness.lines(result)]
    if unchecked := warning_groups.not_checked_line(result):
        checks.append(plain(f"Not checked: {unchecked}"))
    if result.failed_checks and not result.ranking:
        fair = SubElement(suite, "testcase", classname=name, name="the comparison is fair", time="0")
        SubElement(fair, "failure", type="unfair", message=checks[0]).text = "\n".join(checks)
    if (
        result.status == "complete"
        and result.variant_failed
        and not (result.ranking or result.failing_claims(fail_on))
    ):
        SubElement(run, "failure", type="variant-failed", message=plain(result.summary))
    seen: Counter[str] = Counter()
    failing = result.failing_claims(fail_on)
    for claim in result.claims:
        title, message = plain(claim.statement), plain(f"{claim.status}: {claim.reason}")
        seen[title] += 1  # CI systems keep only the first test of a name
        title += f" #{seen[title]}" if seen[title] > 1 else ""
        case = SubElement(suite, "testcase", classname=name, name=title, time="0")
        if claim in failing:
            SubElement(case, "failure", type=claim.status, message=message).text = message
        elif claim.status == "undecided":
            SubElement(case, "skipped", message=message)
        else:
            SubElement(case, "system-out").text = message
    overall = (
        f"overall: {row.variant} ({row.behind.metric}), " + ", ".join(filter(None, [row.change, row.verdict]))
        for row in table_rows(result)
        if isinstance(row.behind, Overall)
    )
    notes = [result.summary, *overall, *checks, *(f"warning: {caveat.message}" for caveat in result.warnings)]
    SubElement(suite, "system-out").text = plain("\n".join(notes))
    for key, tag in (
        ("tests", "testcase"),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        suite.set(key, str(len(suite.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
