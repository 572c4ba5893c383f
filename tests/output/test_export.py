import csv
import io
import json
import shutil
import statistics
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support import call, call_json, cli_json, posix_only, tool

import benchseal
from benchseal.bundle.export import export_run, export_text, kind_of, write_report
from benchseal.errors import InputError, OperationError
from benchseal.output.exports.markdown import markdown
from benchseal.output.report import forest_svg
from benchseal.schemas.documents import SEAL
from benchseal.store.lookup import find_run
from benchseal.store.reader import RunReader
from benchseal.text import plain


def rows_of(run):
    return list(csv.DictReader(io.StringIO(export_text(run, "csv"))))


def outcomes(run, **options):
    suite = ElementTree.fromstring(export_text(run, "junit", **options)).find("testsuite")
    found = [
        next((child.tag for child in case if child.tag != "system-out"), "passed")
        for case in suite.iter("testcase")
    ]
    assert (int(suite.get("tests")), int(suite.get("failures"))) == (len(found), found.count("failure"))
    return found


def test_csv_holds_the_samples_behind_the_medians(won):
    run, result = won
    rows = rows_of(run)
    assert len(rows) == 2 * 2 * 4 * 14
    for each in result.measurements:
        for name, level in each.replicates.items():
            key = (name, each.variant, str(each.case["size"]))
            values = [
                float(row["value"])
                for row in rows
                if (row["replicate"], row["variant"], row["case.size"]) == key
            ]
            assert statistics.median(values) == pytest.approx(level.median)


def test_csv_keeps_failed_trials_and_leaves_out_warmups_and_the_pilot(commands):
    rows = rows_of(commands[0])
    assert sum(row["variant"] == "plain" for row in rows) == 2 * 2 * 9
    failed = [row for row in rows if row["status"] != "ok"]
    assert {(row["variant"], row["replicate"], row["value"], row["returncode"]) for row in failed} == {
        ("flaky", "b", "", "1")
    }


def test_csv_holds_no_formula_and_no_control_character(hostile):
    names = {row["variant"] for row in rows_of(hostile[0])}
    assert len(names) == 6
    assert "'=HYPERLINK(1);'+2" in names
    assert not set("".join(names)) & set("\x1b\x00\u202e")


def test_markdown_renders_names_as_they_were_typed(hostile):
    result = hostile[1]
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown(result))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {
        "text",
        "strong_open",
        "strong_close",
    }
    cells = {"".join(child.content for child in children) for children in inline}
    assert not any("@octocat" in cell or "#12" in cell for cell in cells)
    typed = {" ".join(plain(each.variant).split()) for each in result.measurements}
    assert typed <= {cell.replace("\u2060", "") for cell in cells}


@pytest.mark.slow
def test_markdown_gives_every_claim_and_fits_in_a_comment(won):
    result = won[1]
    assert all(f"**{word}" in markdown(result) for word in ("PASS", "FAIL", "UNDECIDED"))
    many = [result.comparisons[0].model_copy(update={"variant": f"v{place}"}) for place in range(5000)]
    text = markdown(result.model_copy(update={"comparisons": many[:1000], "claims": result.claims * 100}))
    assert "more are in result.json" in text
    assert len(text) < 65_536
    for update in ({"comparisons": many}, {"claims": result.claims * 1000}):
        assert len(markdown(result.model_copy(update=update))) < 65_536


def test_junit_fails_the_claims_that_fail_the_run(won, hostile):
    assert outcomes(won[0]) == ["passed", "passed", "failure", "failure"]
    assert outcomes(won[0], fail_on="refuted") == ["passed", "passed", "failure", "skipped"]
    assert outcomes(hostile[0]) == ["passed"]


def test_a_failed_run_exports_as_a_failure(lab):
    (lab.folder / "crash").touch()
    run, result = lab.harness({"old": 1, "new": 2}, extra='[[claims]]\nvariant = "new"\nat_least = 1.1')
    assert outcomes(run, fail_on="refuted") == ["error", "failure"]
    assert {row["replicate"] for row in rows_of(run)} == {"a"}
    assert "the device fell off the bus" in markdown(result)
    assert "Attempt 1 at measurement-b did not complete" in markdown(result)


def test_hyperfine_json_has_the_real_tools_keys(commands, tmp_path):
    real = tmp_path / "real.json"
    subprocess.run(
        [tool("hyperfine"), "-N", "-r2", "-L", "n", "1", "true {n}", "--export-json", real],
        check=True,
        capture_output=True,
    )
    theirs = json.loads(real.read_text())["results"][0]
    ours = json.loads(export_text(commands[0], "hyperfine"))["results"]
    assert {key: type(ours[0][key]) for key in theirs} == {key: type(value) for key, value in theirs.items()}
    assert [each["command"] for each in ours[:3]] == ["plain (n=1)", "tuned (n=1)", "flaky (n=1)"]
    assert [each["failed_runs"] > 0 for each in ours] == [False] * 5 + [True]


def test_hyperfine_json_is_in_seconds_or_is_refused(won, lab):
    first = json.loads(export_text(won[0], "hyperfine"))["results"][0]
    assert (first["parameters"], len(first["times"])) == ({"size": "100"}, 28)
    assert first["median"] == pytest.approx(100e-6, rel=0.01)
    with pytest.raises(InputError, match="no unit of time"):
        export_text(lab.harness({"old": 1, "new": 2}, unit="cycles")[0], "hyperfine")


def test_the_forest_image_stands_alone(hostile, won):
    tags = {each.tag.partition("}")[2] for each in ElementTree.fromstring(forest_svg(hostile[1])).iter()}
    assert tags == {"svg", "title", "style", "rect", "text", "line", "g", "circle"}
    assert forest_svg(won[1]).count('<line class="claim"') == 3 * (2 + 1)  # on each case, and on overall


@pytest.mark.parametrize("name", ["run.tar.gz", "run.zip"])
def test_an_archive_verifies(won, tmp_path, name):
    export_run(won[0], kind_of(tmp_path / name), tmp_path / name)
    assert benchseal.verify(str(tmp_path / name)).ok


def test_an_unsealed_run_has_a_report_but_no_archive(won, tmp_path):
    run = find_run(shutil.copytree(won[0].folder, tmp_path / "store" / won[0].key))
    (run.folder / SEAL).unlink()
    with pytest.raises(OperationError, match="not sealed"):
        export_run(run, "archive", tmp_path / "run.zip")
    found = cli_json("report", run.folder)
    assert (found["sealed"], found["path"]) == (False, str(run.state / "report.html"))


@posix_only
def test_nothing_is_written_inside_a_run(won, hostile, tmp_path):
    run = won[0]
    (tmp_path / "link.csv").symlink_to(run.data / "result.json")
    for target in (
        run.data / "x.csv",
        run.folder / "x.csv",
        hostile[0].data / "x.csv",
        tmp_path / "link.csv",
    ):
        with pytest.raises(InputError, match="break its seal"):
            export_run(run, "csv", target)
    with pytest.raises(InputError, match="break its seal"):
        write_report(run, run.data / "report.html")
    assert benchseal.verify(str(run.folder)).ok


def test_the_commands_choose_their_format_and_their_place(won, tmp_path):
    run = won[0]
    assert call("report", run.folder).stdout.strip() == str(run.data / "report.html")
    assert call("export", run.folder, "--format", "markdown").stdout == export_text(run, "markdown")
    assert call_json("export", run.folder, "-o", "claims.xml", cwd=tmp_path)["format"] == "junit"
    assert call("export", run.folder, cwd=tmp_path).stdout.strip() == f"kernels-{run.id}.tar.gz"
    assert "--format" in call("export", run.folder, "-o", "run.7z", cwd=tmp_path, expect=2).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"claims.xml", f"kernels-{run.id}.tar.gz"}


@posix_only
def test_secrets_reach_neither_the_report_nor_an_export(lab):
    run, result = lab.run(
        """
        name = "secret"
        vars = { api_key = "hunter2-hunter2" }
        env = { HF_TOKEN = "hunter2-another" }
        measure = { blocks = 6 }
        variants.a = { command = "true {api_key}" }
        variants.b = { command = "echo {api_key} >&2; test {phase} != measurement-b" }
        """
    )
    texts = [export_text(run, kind) for kind in ("csv", "markdown", "junit", "hyperfine")]
    texts.append(markdown(result, RunReader(run.folder)))
    page = (run.data / "report.html").read_text(encoding="utf-8")
    assert "env.HF_TOKEN" in page
    assert "api_key=***" in page
    assert not any("hunter2" in text for text in (page, forest_svg(result), *texts))
