"""Draft a profile from one run of a server, for a person to review and pin."""

import re
from pathlib import Path
from typing import Any

import tomli_w

from benchseal.errors import InputError, OperationError
from benchseal.files import write_atomic
from benchseal.folders import copy_file
from benchseal.messages import Message
from benchseal.records import Caveat, Record
from benchseal.scratch import temporary_folder
from benchseal.spark.checks import format_value
from benchseal.spark.drilling import Progress
from benchseal.spark.profile import Profile, Question, Route, load_profile
from benchseal.spark.worker import MemoryLedger, ServerSetup, Worker

_HEADING = """\
# A draft: the hashes and the placement are what one run showed, and nobody has vouched for them yet.
# Compare the hashes with the publishers' own, check the device, and keep this file under version control.
"""


class Draft(Record):
    """A drafted profile, with the path that it was written to."""

    path: str
    profile: Profile
    warnings: list[Caveat]


def draft_profile(
    output: Path,
    server: Path | str,
    model: Path,
    *,
    device: str = "cpu",
    base: Profile | None = None,
    progress: Progress | None = None,
) -> Draft:
    """Serve `model` once and write what was seen to `output`. The questions come from `base`, or Spark's.

    What the model says never becomes the right answer: a question that it gets wrong leaves `checks`.
    """
    if output.exists():
        raise InputError(Message("profile-exists", path=output))
    base = base or load_profile()
    asked = Route(device=device or "cpu", offloaded_layers=[], model_buffer_devices=[])
    setup = ServerSetup.locate(server, model, asked, base.drill)
    output.parent.mkdir(parents=True, exist_ok=True)
    plan, seen_on, answers = _observe(setup, base, output.with_name(f"{output.name}.log"), progress)

    questions = base.questions | {
        case: _with_strictest_match(base.questions[case], answers[case]) for case in answers
    }
    right = [case for case in base.checks if questions[case].accepts(answers[case])]
    warnings = [
        _wrong_answer_caveat(case, questions[case], answers[case], bool(right))
        for case in answers
        if case not in right
    ]
    if seen_on != asked.device:
        message = Message("other-device.draft", used=seen_on, asked=asked.device)
        warnings.append(Caveat.of(message))
    route = Route(
        device=asked.device,
        offloaded_layers=[int(number) for number in plan["offloaded_layers"]],
        model_buffer_devices=plan["model_buffer_devices"],
        all_model_buffers=plan["all_model_buffers"],
        expected_device_name=plan["expected_device_name"],
    )
    profile = Profile(
        checkpoint=model.stem,
        model_sha256=plan["model_sha256"],
        server_sha256=plan["server_sha256"],
        server_libraries=plan["server_libraries"] or None,
        checks=right or base.checks,
        abort_case=base.abort_case,
        questions=questions,
        routes={re.sub(r"[^a-z0-9]+", "-", asked.device.lower()): route},
        drill=base.drill,
    )
    notes = [f"# {case} was answered {format_value(answer)}" for case, answer in answers.items()]
    body = tomli_w.dumps(profile.model_dump(mode="json", exclude_defaults=True))
    write_atomic(output, _HEADING + "\n".join([*notes, "", body]))
    return Draft(path=str(output), profile=profile, warnings=warnings)


def _observe(
    setup: ServerSetup, base: Profile, kept_log: Path, progress: Progress | None
) -> tuple[dict[str, Any], str, dict[str, str]]:
    """Start the server and ask the checks. Return its plan, its device, and the answers by case."""
    say = progress or (lambda _: None)
    with temporary_folder() as folder:
        log = Path(folder, "server.log")
        say("starting the server")
        try:
            with Worker(setup, MemoryLedger(setup.capacity_bytes), log) as worker:
                plan, answers = worker.plan(), {}
                for case in base.checks:
                    say(f"asking {case}")
                    answers[case] = worker.ask(case, base.questions[case])["answer"]
                return plan, worker.device(), answers
        except OperationError as error:
            if not log.exists() or kept_log.exists():
                raise
            copy_file(log, kept_log)
            raise OperationError(f"{str(error).replace(str(log), str(kept_log))}\nLog: {kept_log}") from None


def _with_strictest_match(question: Question, answer: str) -> Question:
    """Return the question with the strictest way of matching that accepts `answer`, if there is one."""
    ways = (question.model_copy(update={"match": way}) for way in ("exact", "word"))
    return next((way for way in ways if way.accepts(answer)), question)


def _wrong_answer_caveat(case: str, question: Question, answer: str, dropped: bool) -> Caveat:
    consequence = Message("wrong-answer.dropped") if dropped else Message("wrong-answer.kept")
    return Caveat.of(
        Message(
            "wrong-answer",
            case=case,
            answer=format_value(answer),
            expected=format_value(question.answer),
            consequence=consequence,
        )
    )
