"""The executor of a load: a trial is one batch of requests to a variant's server."""

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.attempt.services import Turn
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.core.load_metrics import Batch, BatchKind, UnusableError, due_times, figures, work
from benchseal.core.plan import Block, Slot
from benchseal.core.trials import Trial, TrialStatus, Value
from benchseal.fairness.answer_replies import ReplyCheck
from benchseal.fairness.served_models import ModelCheck
from benchseal.freeze.trace import Trace
from benchseal.kinds.answer_keys import Answers
from benchseal.kinds.executor import Config, Executor, Rehearsed, Sharing
from benchseal.kinds.load.client import LoadClient, SentBatch, Server
from benchseal.kinds.load.keys import load_table
from benchseal.kinds.load.messages import describe_unusable
from benchseal.kinds.load.prompts import read_prompts
from benchseal.kinds.load.settings import load_metrics, server_setting, url_of, workload_of
from benchseal.kinds.load.validation import api_key
from benchseal.kinds.load.workload import make_prompts
from benchseal.kinds.trial_lifecycle import TrialLifecycle, Work
from benchseal.messages import Message
from benchseal.process import Outcome
from benchseal.schemas.requests import REQUESTS, append_batch
from benchseal.store.reader import RunReader
from benchseal.text import duration

_ROOM_TO_REPEAT = 4  # times the longest trial


def _earlier_batches(context: PhaseContext) -> list[Batch]:
    """Return the first replicate's batches to servers that benchseal does not start, and so cannot freeze."""
    first = RunReader(context.run.folder).completed("measurement-a") if context.phase != "pilot" else None
    variants = context.campaign.variants
    return [each for each in first.batches if not variants[each.variant].service] if first else []


class LoadExecutor(Executor):
    """Sends each trial's requests to its variant's server, inside the campaign's hooks."""

    def __init__(self, context: PhaseContext) -> None:
        campaign, project = context.campaign, context.project
        self._load, self._metrics = load_table(campaign), load_metrics(campaign)
        self._workloads = [workload_of(campaign, case) for case in campaign.case_list()]
        self._prompts = {
            name: read_prompts(project.root / name, chat=self._load.api == "openai-chat")
            for name in {each.prompts for each in self._workloads if each.prompts}
        }
        self._keys = {name: api_key(campaign, name) for name in campaign.variants}
        self._turns: Counter[int] = Counter()  # of the baseline, by case
        self._previous: dict[int, Slot] = {}  # a trial of its last turn
        bar = (campaign.table(Answers) or Answers()).agree_at_least
        self._replies = ReplyCheck(campaign.baseline_name, has_own_bar=bar is not None)
        self._models = ModelCheck(_earlier_batches(context))
        self._context, self._campaign, self._lifecycle = context, campaign, TrialLifecycle(context)
        served = (name for name, variant in campaign.variants.items() if variant.service)
        self._client = LoadClient({cpu for name in served for cpu in project.cpus(name)})
        if context.phase == "pilot":
            self._warn_of_shared_server()

    def check_answers(self, rehearsed: Rehearsed) -> None:
        """Ask the baseline some requests again if a variant disagrees with it, to see whether it repeats."""
        if key := self._replies.in_doubt():
            slot = Slot("warmup", key[0], self._campaign.baseline_name, 0, key[1])
            with contextlib.suppress(OutOfTimeError):  # the replicates ask again too
                next(self.take([[slot]], rehearsed.config_of))

    def check_sharing(self, trace: Trace, rehearsed: Rehearsed) -> Sharing:
        """Find whether the variants need a setup each."""
        return Sharing(setups_apart=self._lifecycle.setups.must_be_apart(trace))

    @property
    def count(self) -> int:
        """The trials taken so far."""
        return self._lifecycle.count

    def close(self) -> None:
        """Report what the replies showed, end the client, and finish the records."""
        for finding in self._replies.findings():
            self._context.notes.report(finding)
        self._client.close()
        self._lifecycle.close()

    def take(
        self, blocks: Iterable[Block], config_of: Callable[[Slot], Config], timeout: float | None = None
    ) -> Iterator[list[Trial]]:
        """Take the blocks in order, with each variant's trials under one start of its service."""
        timeout = timeout or self._campaign.measure.timeout
        for block in blocks:
            planned = [(slot, self._lifecycle.commands_of(slot, config_of(slot))) for slot in block]
            done = []
            for variant, group in itertools.groupby(planned, key=lambda pair: pair[0].variant):
                own = list(group)
                with self._lifecycle.turn(own) as turn:
                    done += [
                        turn.add(self._take_trial(slot, commands, turn, timeout)) for slot, commands in own
                    ]
                    if variant == self._campaign.baseline_name:
                        self._repeat(own, turn, timeout)
            yield done

    def _take_trial(self, slot: Slot, commands: VariantCommands, turn: Turn, timeout: float | None) -> Trial:
        """Take one whole trial, from `prepare` to `cleanup`."""
        self._context.observer.pulse()
        with self._lifecycle.prepared(slot, commands, turn.port) as begun:
            if begun.trial.status == "ok":
                if commands.cache:
                    begun.trial.cache = self._lifecycle.cached_files.prepare(begun.scope, commands.cache)
                self._measure(begun.trial, slot, commands, turn, timeout)
            self._lifecycle.conclude(begun)
        return begun.trial

    def _measure(
        self, trial: Trial, slot: Slot, commands: VariantCommands, turn: Turn, timeout: float | None
    ) -> None:
        """Send a prepared trial's requests, and fill in its values."""
        allowed, began = self._context.clock.allowance(timeout), time.monotonic()
        trial.start = round(began - self._context.monitored_from, 6)
        try:
            sent = self._send("warmup" if slot.kind == "warmup" else "trial", slot, commands, turn, allowed)
        except TimeoutError:
            trial.wall = time.monotonic() - began
            self._lifecycle.examine(
                "trial", commands, Outcome("timeout", wall=trial.wall), allowed != timeout
            )
            self._fail(trial, "timeout", f"its requests had not ended after {duration(trial.wall)}")
            return
        trial.wall = sent.seconds
        self._lifecycle.examine("trial", commands, Outcome("exited", wall=sent.seconds), False)
        try:
            found = figures(
                sent.requests, self._workloads[slot.case], self._metrics * (slot.kind != "warmup")
            )
        except UnusableError as error:
            self._fail(trial, error.status, describe_unusable(error.reason))
        else:
            done = work(sent.requests)
            trial.values = [
                Value(each.metric, each.value, each.unit, each.better, mean=each.mean, work=done)
                for each in found
            ]

    def _fail(self, trial: Trial, status: TrialStatus, message: str) -> None:
        """Mark a trial as failed, with a whole sentence."""
        self._lifecycle.fail(trial, status, f"{message.rstrip('.')}.")

    def _send(
        self, kind: BatchKind, slot: Slot, commands: VariantCommands, turn: Turn, allowed: float
    ) -> SentBatch:
        """Send a slot's requests and record them. Raises TimeoutError after `allowed` seconds."""
        context, workload, began = self._context, self._workloads[slot.case], time.monotonic()
        if allowed <= 0:
            raise TimeoutError

        def waiting() -> None:
            context.observer.waiting(commands.name, time.monotonic() - began)
            context.observer.pulse()

        listed = self._prompts.get(workload.prompts or "", ())
        asked = make_prompts(workload, slot.seed, f"{context.run.id}/{context.entry.attempt}", listed)
        server = self._server(slot.variant, turn.port)
        count, due = workload.count(kind), due_times(workload, slot.seed)
        sent = self._client.send(server, workload, asked[:count], due and due[:count], allowed, waiting)
        if slot.kind != "tune":
            replies = [None if each.fault else each.reply or "" for each in sent.requests]
            self._replies.add(slot.variant, (slot.case, slot.seed), server.model, replies)
        mask = context.project.masker.document
        for each in sent.requests:
            texts = mask([each.prompt, each.reply]) if self._load.store_text else (None, None)
            each.error, (each.prompt, each.reply) = (
                each.error and context.project.masker.output(each.error),
                texts,
            )
        batch = Batch(
            kind=kind,
            case=commands.case,
            variant=slot.variant,
            block=slot.block,
            seed=slot.seed,
            model=mask(sent.model),
            requests=sent.requests,
        )
        append_batch(context.folder / REQUESTS, batch)
        if context.phase != "pilot" and (finding := self._models.check(batch)):
            context.notes.report(finding)
        return sent

    def _server(self, variant: str, port: dict[str, int]) -> Server:
        """Return a variant's address, model and key."""
        scope, model = self._context.scope.plus(port), server_setting(self._campaign, variant, "model")
        url = url_of(self._campaign.variants[variant], scope)
        return Server(url, model and scope.expand(model), self._keys[variant])

    def _repeat(self, own: Work, turn: Turn, timeout: float | None) -> None:
        """Have the baseline answer the requests of the turn before again, after its 2nd, 3rd, 5th, 9th… turn.

        A service has restarted since. So this is how another variant meets it: on the same schedule, and with
        nothing cached. It is not timed, and comes last, so that no trial feels it.
        """
        context = self._context
        if context.phase == "pilot" or len(self._campaign.variants) == 1:
            return
        for case, (slot, commands) in {pair[0].case: pair for pair in own if pair[0].kind == "trial"}.items():
            turns, usual = self._turns[case], commands.longest.get("trial", 0)
            if turns.bit_count() == 1 and context.clock.remaining() > _ROOM_TO_REPEAT * usual:
                allowed = context.clock.allowance(
                    min(_ROOM_TO_REPEAT * usual + 1, timeout or context.clock.limit)
                )
                with contextlib.suppress(TimeoutError):
                    self._send("repeat", self._previous[case], commands, turn, allowed)
                turn.check(0)
            self._turns[case], self._previous[case] = turns + 1, slot

    def _warn_of_shared_server(self) -> None:
        """Warn if two variants are one model on one running server."""
        seen: dict[tuple[str, str | None], str] = {}
        for name in (name for name, variant in self._campaign.variants.items() if not variant.service):
            server = self._server(name, {})
            if (first := seen.setdefault((server.url.rstrip("/"), server.model), name)) != name:
                self._context.notes.warn(Message("shared-server", first=first, second=name))
