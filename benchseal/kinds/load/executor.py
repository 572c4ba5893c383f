"""Blocks of a built-in load: a trial is as a command's, with the requests in the command's place."""

import contextlib
import itertools
import time
from collections import Counter

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.services import Turn
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.core.load_metrics import Batch, BatchKind, UnusableError, due_times, figures, work
from benchseal.core.plan import Slot
from benchseal.core.trials import Trial, TrialStatus, Value
from benchseal.freeze.trace import Trace
from benchseal.kinds.commands.executor import CommandExecutor, Work
from benchseal.kinds.load.client import Client, Sent, Server
from benchseal.kinds.load.failures import describe_unusable
from benchseal.kinds.load.keys import load_table
from benchseal.kinds.load.prompts import read_prompts
from benchseal.kinds.load.settings import load_metrics, server_setting, url_of, workload_of
from benchseal.kinds.load.validation import api_key
from benchseal.kinds.load.workload import questions
from benchseal.kinds.protocol import Rehearsed, Sharing
from benchseal.process import Outcome
from benchseal.schemas.requests import REQUESTS, append_batch
from benchseal.text import duration

_ROOM_TO_REPEAT = 4  # times the longest trial


class LoadExecutor(CommandExecutor):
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
        super().__init__(context)
        served = (name for name, variant in campaign.variants.items() if variant.service)
        self._client = Client({cpu for name in served for cpu in project.cpus(name)})
        if context.phase == "pilot":
            self._point_out_sharing()

    def check_sharing(self, trace: Trace, rehearsed: Rehearsed) -> Sharing:
        return Sharing(setups_apart=self._steps.setups.must_be_apart(trace))

    def close(self) -> None:
        self._client.close()
        super().close()

    def _one_by_one(self, work: Work, timeout: float | None) -> list[Trial]:
        done = []
        for variant, group in itertools.groupby(work, key=lambda pair: pair[0].variant):
            own = list(group)
            with self._turn(own) as turn:
                done += [turn.add(self._trial(slot, recipe, turn, timeout)) for slot, recipe in own]
                if variant == self._campaign.baseline_name:
                    self._repeat(own, turn, timeout)
        return done

    def _trial(self, slot: Slot, recipe: VariantCommands, turn: Turn, timeout: float | None) -> Trial:
        self._context.observer.pulse()
        with self._steps.prepared(slot, recipe, turn.port) as begun:
            if begun.trial.status == "ok":
                if recipe.cache:
                    begun.trial.cache = self._snapshots.prepare(begun.scope, recipe.cache)
                self._measure(begun.trial, slot, recipe, turn, timeout)
            self._steps.conclude(begun)
        return begun.trial

    def _measure(
        self, trial: Trial, slot: Slot, recipe: VariantCommands, turn: Turn, timeout: float | None
    ) -> None:
        allowed, began = self._context.clock.allowance(timeout), time.monotonic()
        trial.start = round(began - self._context.monitored_from, 6)
        try:
            sent = self._send("warmup" if slot.kind == "warmup" else "trial", slot, recipe, turn, allowed)
        except TimeoutError:
            trial.wall = time.monotonic() - began
            self._steps.examine("trial", recipe, Outcome("timeout", wall=trial.wall), allowed != timeout)
            self._fail(trial, "timeout", f"its requests had not ended after {duration(trial.wall)}")
            return
        trial.wall = sent.seconds
        self._steps.examine("trial", recipe, Outcome("exited", wall=sent.seconds), False)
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
        trial.status, trial.error = status, self._context.project.masker.output(f"{message.rstrip('.')}.")

    def _send(self, kind: BatchKind, slot: Slot, recipe: VariantCommands, turn: Turn, allowed: float) -> Sent:
        """Send a slot's requests and record them. Raises TimeoutError after `allowed` seconds."""
        context, workload, began = self._context, self._workloads[slot.case], time.monotonic()
        if allowed <= 0:
            raise TimeoutError

        def waiting() -> None:
            context.observer.waiting(recipe.name, time.monotonic() - began)
            context.observer.pulse()

        listed = self._prompts.get(workload.prompts or "", ())
        asked = questions(workload, slot.seed, f"{context.run.id}/{context.entry.attempt}", listed)
        server = self._server(slot.variant, turn.port)
        count, due = workload.count(kind), due_times(workload, slot.seed)
        sent = self._client.send(server, workload, asked[:count], due and due[:count], allowed, waiting)
        mask = context.project.masker.document
        for each in sent.requests:
            texts = mask([each.prompt, each.reply]) if self._load.store_text else (None, None)
            each.error, (each.prompt, each.reply) = (
                each.error and context.project.masker.output(each.error),
                texts,
            )
        batch = Batch(
            kind=kind,
            case=recipe.case,
            variant=slot.variant,
            block=slot.block,
            seed=slot.seed,
            model=mask(sent.model),
            requests=sent.requests,
        )
        append_batch(context.folder / REQUESTS, batch)
        return sent

    def _server(self, variant: str, port: dict[str, int]) -> Server:
        scope, model = self._context.scope.plus(port), server_setting(self._campaign, variant, "model")
        url = url_of(self._campaign.variants[variant], scope)
        return Server(url, model and scope.expand(model), self._keys[variant])

    def _repeat(self, own: Work, turn: Turn, timeout: float | None) -> None:
        """After its 2nd, 3rd, 5th, 9th… turn, the baseline answers requests of the turn before again.

        A service has restarted since. So this is how another variant meets it: on the same schedule, and
        with nothing cached. It is not timed, and comes last, so that no trial feels it.
        """
        context = self._context
        if context.phase == "pilot" or len(self._campaign.variants) == 1:
            return
        for case, (slot, recipe) in {pair[0].case: pair for pair in own if pair[0].kind == "trial"}.items():
            turns, usual = self._turns[case], recipe.longest.get("trial", 0)
            if turns.bit_count() == 1 and context.clock.remaining() > _ROOM_TO_REPEAT * usual:
                allowed = context.clock.allowance(
                    min(_ROOM_TO_REPEAT * usual + 1, timeout or context.clock.limit)
                )
                with contextlib.suppress(TimeoutError):
                    self._send("repeat", self._previous[case], recipe, turn, allowed)
                turn.check(0)
            self._turns[case], self._previous[case] = turns + 1, slot

    def _point_out_sharing(self) -> None:
        seen: dict[tuple[str, str | None], str] = {}
        for name in (name for name, variant in self._campaign.variants.items() if not variant.service):
            server = self._server(name, {})
            if (first := seen.setdefault((server.url.rstrip("/"), server.model), name)) != name:
                self._context.notes.warn(
                    "shared-server",
                    f"{first} and {name} are one model on one server, so the second in a block may "
                    "find its prompts cached. Give each a server of its own, or turn that cache off.",
                )
