"""Warnings and fairness findings about a measurement of Python code, from the workers' replies."""

from collections import defaultdict
from collections.abc import Mapping

from benchseal.attempt.context import PhaseContext
from benchseal.core.fairness import Finding
from benchseal.kinds.functions.answer_checks import Batch
from benchseal.kinds.functions.batches import SHORT_CALL_SECONDS, SHORT_SECONDS
from benchseal.kinds.functions.threads import AfterCall
from benchseal.kinds.functions.worker import wire
from benchseal.messages import Message
from benchseal.store.reader import RunReader
from benchseal.text import some

_REPEATS = 2  # of a checksum, which are then no chance
_NEAR_FLOOR = 10  # times what an empty call costs on the device


class CaveatCollector:
    """Collects what the timed batches show, and warns of it when the phase ends."""

    def __init__(self, context: PhaseContext) -> None:
        self._context, self._campaign, self._warn = context, context.campaign, context.notes.warn
        self._cases = context.campaign.case_list()
        self._likenesses: dict[int, list[int]] = defaultdict(list)
        self._votes: dict[str, dict[tuple[str, int], list[bool]]] = defaultdict(lambda: defaultdict(list))
        self._on_device = False

    def earlier_wrong_seeds(self) -> dict[int, list[int]]:
        """Return, by case, the seeds on which an earlier attempt at the pilot got a wrong answer.

        A retry tries these first.
        """
        context, found = self._context, dict[tuple[int, str], int]()
        for attempt in RunReader(context.run.folder).attempts if context.entry.attempt > 1 else ():
            for trial in attempt.trials if attempt.entry.phase == context.phase == "pilot" else ():
                if trial.status != "wrong-answer" or trial.set is None or trial.case not in self._cases:
                    continue
                if trial.wrong_seed is not None:
                    found.setdefault((self._cases.index(trial.case), trial.variant), trial.wrong_seed)
        if found:
            self._warn(
                Message("wrong-in-earlier-pilot", variants=some(sorted({variant for _, variant in found})))
            )
        seeds: dict[int, list[int]] = defaultdict(list)
        for (case, _), seed in found.items():
            seeds[case].append(seed)
        return seeds

    def note(self, batch: Batch, after_call: AfterCall) -> None:
        """Take note of one timed batch, and of what its variant's threads do after a call."""
        reply = batch.reply
        if "likeness" in reply and batch.variant == self._campaign.baseline_name:
            self._likenesses[batch.case].append(reply["likeness"])
        self._on_device |= "on_cuda" in reply
        self._note_state(batch)
        least = SHORT_CALL_SECONDS * reply["calls"] if "apart" in reply else SHORT_SECONDS
        for code, vote in (
            ("busy-threads", after_call == "unknown"),
            ("short-batches", "floor" not in reply and reply["seconds"] < least),
            ("near-device-floor", reply["seconds"] < _NEAR_FLOOR * reply.get("floor", 0) * reply["calls"]),
        ):
            self._votes[code][batch.variant, batch.case].append(vote)

    def _note_state(self, batch: Batch) -> None:
        """Report, in the pilot, that a statement or a test changes its data, and whether that is put back."""
        if self._context.phase != "pilot":
            return
        case, report = self._cases[batch.case] or None, self._context.notes.report
        if kind := batch.reply.get("used_up"):
            report(Finding("input", batch.variant, "failed", "data-used-up", case, {"type": kind}))
        elif "restored" in batch.reply:
            report(Finding("input", batch.variant, "passed", "data-restored", case))

    def report(self, greetings: Mapping[str, wire.Message]) -> None:
        """Give the warnings. Call it once no worker of the phase is left."""
        if self._on_device and not self._campaign.gpu:
            self._record_device()
        self._check_arguments()
        if self._context.phase != "pilot":
            return
        self._compare_tests({name: each["tests"] for name, each in greetings.items() if "tests" in each})
        self._check_timing()

    def _check_timing(self) -> None:
        """Report each doubt about the clock that was true in most of a variant's batches on a case.

        A fixed cost in both figures brings their ratio nearer to 1. That cannot make a win, but it can pass a
        gate, so there the check fails.
        """
        campaign = self._campaign
        is_gate = any(claim.no_worse_than is not None for claim in campaign.claims)
        for code, votes in self._votes.items():
            for (variant, place), each in votes.items():
                if 2 * sum(each) <= len(each):
                    continue
                case = self._cases[place] or None
                if is_gate and code != "busy-threads" and variant != campaign.baseline_name:
                    finding = Finding("timing", variant, "failed", f"{code}-in-gate", case)
                else:
                    finding = Finding("timing", variant, "unchecked", code, case)
                self._context.notes.report(finding)

    def _record_device(self) -> None:
        """Record the GPUs of a campaign that used one without `gpu = true`, and warn."""
        from benchseal.machine.gpu import record_devices

        context = self._context
        env = context.project.environment(None, context.scope)
        context.notes.devices["after"] = record_devices(context.folder, "after", env=env)
        self._warn(Message("gpu-unwatched"))

    def _check_arguments(self) -> None:
        """Leave the input unchecked on each case where different seeds gave the same arguments."""
        others = [name for name in self._campaign.variants if name != self._campaign.baseline_name]
        for case, checksums in self._likenesses.items():
            if len(checksums) - len(set(checksums)) >= _REPEATS:
                for variant in others:
                    self._context.notes.report(
                        Finding("input", variant, "unchecked", "same-arguments", self._cases[case] or None)
                    )

    def _compare_tests(self, tests: Mapping[str, Mapping[str, int]]) -> None:
        """Fail the input check on each test that is not the baseline's, and warn of those that some lack.

        `tests` has a checksum of each test's source, by variant.
        """
        baseline = tests.get(self._campaign.baseline_name, {})
        for variant, own in tests.items():
            for name in (str(case["test"]) for case in self._cases):
                if name in own and name in baseline and own[name] != baseline[name]:
                    self._context.notes.report(
                        Finding(
                            "input", variant, "failed", "benchmark-differs", {"test": name}, {"test": name}
                        )
                    )
        everything = {name for each in tests.values() for name in each}
        if lone := sorted(name for name in everything if not all(name in each for each in tests.values())):
            self._warn(Message("test-unpaired", tests=some(lone)))
