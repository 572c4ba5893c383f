"""The executor of a load: it sends each trial's batches of requests to a variant's server."""

import contextlib
import dataclasses
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.attempt.services import Turn
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.core.load_metrics import Batch, BatchKind, Request, UnusableError, due_times
from benchseal.core.load_trials import take_trial, untimed_load
from benchseal.core.plan import Block, Slot
from benchseal.core.study import LoadPlan
from benchseal.core.trials import Trial, TrialStatus
from benchseal.errors import OperationError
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
from benchseal.kinds.load.workload import Workload, make_prompts, refused_fields
from benchseal.kinds.trial_lifecycle import TrialLifecycle, Work
from benchseal.messages import Message
from benchseal.process import Outcome
from benchseal.schemas.requests import REQUESTS, append_batch
from benchseal.store.reader import RunReader
from benchseal.text import duration, some

_ROOM_TO_REPEAT = 4  # times the longest trial
_PATIENCE_TO_DRAIN = 10  # times load.stall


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
        if self._load.seeks_capacity and context.phase != "pilot":
            frozen = RunReader(context.run.folder).study.loads
            self._workloads = list(map(Workload.with_plan, self._workloads, frozen))
        self._refused: dict[str, set[str]] = defaultdict(set)  # by variant: the fields that it rejects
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
            for name, prompts in self._prompts.items():
                if keys := sorted({key for each in prompts for key in each.ignored}):
                    context.notes.warn(Message("prompt-keys-ignored", file=name, keys=some(keys)))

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
                    for slot, commands in own:
                        done.append(trial := turn.add(self._take_trial(slot, commands, turn, timeout)))
                        if trial.status == "client-lagged":  # which must not count against the variant
                            raise OperationError(f"While it measured {commands.name}, {trial.error}")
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
        kind: BatchKind = "warmup" if slot.kind == "warmup" else "trial"
        seconds: list[float] = []  # of each batch

        def send(load: LoadPlan) -> Sequence[Request]:
            sent = self._send(kind, slot, len(seconds), load, commands, turn, began + allowed)
            seconds.append(sent.seconds)
            return sent.requests

        metrics = None if kind == "warmup" else self._metrics
        try:
            trial.values = take_trial(self._workloads[slot.case], slot.variant, metrics, send)
        except TimeoutError:
            trial.wall = time.monotonic() - began
            is_at_limit = allowed != timeout and trial.wall >= allowed
            self._lifecycle.examine("trial", commands, Outcome("timeout", wall=trial.wall), is_at_limit)
            self._fail(trial, "timeout", f"its requests had not ended after {duration(trial.wall)}")
            return
        except UnusableError as error:
            self._fail(trial, error.status, describe_unusable(error.reason))
        trial.wall = sum(seconds)
        self._lifecycle.examine("trial", commands, Outcome("exited", wall=trial.wall), False)

    def _fail(self, trial: Trial, status: TrialStatus, message: str) -> None:
        """Mark a trial as failed, with a whole sentence."""
        self._lifecycle.fail(trial, status, f"{message.rstrip('.')}.")

    def _send(
        self,
        kind: BatchKind,
        slot: Slot,
        part: int,
        load: LoadPlan,
        commands: VariantCommands,
        turn: Turn,
        end: float,
    ) -> SentBatch:
        """Send one batch of a slot's trial, record it, and wait until the server's queue is empty.

        Raises TimeoutError at the time `end`, or if the queue does not empty.
        """
        context, workload = self._context, self._workloads[slot.case].with_plan(load)
        salt, began = f"{context.run.id}/{context.entry.attempt}", time.monotonic()
        listed = self._prompts.get(workload.prompts or "", ())

        def waiting() -> None:
            context.observer.waiting(commands.name, time.monotonic() - began)
            context.observer.pulse()

        def exchange(workload: Workload, name: object) -> SentBatch:
            """Send a workload with the prompts of this name, and again without fields that are rejected."""
            asked = make_prompts(workload, slot.seed, salt, listed, name)[: workload.count(kind)]
            due = due_times(workload, slot.seed)
            while (allowed := end - time.monotonic()) > 0:
                server = self._server(slot.variant, turn.port)
                sent = self._client.send(server, workload, asked, due and due[: len(asked)], allowed, waiting)
                if not self._note_refused_fields(slot.variant, sent):
                    return sent
            raise TimeoutError

        sent = exchange(workload, part)
        self._record(kind, slot, part, workload, commands, sent)
        if {each.fault for each in sent.requests} & {"timed-out", "failed", "stalled"} == {"timed-out"}:
            # The server may still hold the requests that were given up. One more ends only after them.
            patience = _PATIENCE_TO_DRAIN * workload.stall
            last = dataclasses.replace(workload, rate=None, concurrency=1, requests=1, stall=patience)
            if exchange(last, f"after-{part}").requests[0].fault == "stalled":
                raise TimeoutError
        return sent

    def _note_refused_fields(self, variant: str, sent: SentBatch) -> bool:
        """Note the optional fields that a server rejected in a batch, and return whether any is new."""
        named = {name for each in sent.requests for name in refused_fields(each.error or "")}
        new = named - self._refused[variant] - self._load.body.keys()
        self._refused[variant] |= new
        if "temperature" in new:
            self._context.notes.warn(Message("temperature-refused", variant=variant))
        return bool(new)

    def _record(
        self,
        kind: BatchKind,
        slot: Slot,
        part: int,
        load: LoadPlan,
        commands: VariantCommands,
        sent: SentBatch,
    ) -> None:
        """Store a batch, and show it to the checks of the answers and of the model."""
        context = self._context
        if slot.kind != "tune" and not part:
            replies = [None if each.fault else each.reply or "" for each in sent.requests]
            model = server_setting(self._campaign, slot.variant, "model")
            self._replies.add(
                slot.variant, (slot.case, slot.seed), model and context.scope.expand(model), replies
            )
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
            part=part or None,
            rate=load.attainment and load.rate,
            model=mask(sent.model),
            requests=sent.requests,
        )
        append_batch(context.folder / REQUESTS, batch)
        if context.phase != "pilot" and (finding := self._models.check(batch)):
            context.notes.report(finding)

    def _server(self, variant: str, port: dict[str, int]) -> Server:
        """Return a variant's address, model and key."""
        scope, model = self._context.scope.plus(port), server_setting(self._campaign, variant, "model")
        url = url_of(self._campaign.variants[variant], scope)
        return Server(
            url, model and scope.expand(model), self._keys[variant], frozenset(self._refused[variant])
        )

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
                    load, end = untimed_load(self._workloads[case]), time.monotonic() + allowed
                    self._send("repeat", self._previous[case], 0, load, commands, turn, end)
                turn.check(0)
            self._turns[case], self._previous[case] = turns + 1, slot

    def _warn_of_shared_server(self) -> None:
        """Warn if two variants are one model on one running server."""
        seen: dict[tuple[str, str | None], str] = {}
        for name in (name for name, variant in self._campaign.variants.items() if not variant.service):
            server = self._server(name, {})
            if (first := seen.setdefault((server.url.rstrip("/"), server.model), name)) != name:
                self._context.notes.warn(Message("shared-server", first=first, second=name))
