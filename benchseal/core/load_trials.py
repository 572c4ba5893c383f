"""One trial of a load: which batches it sends, and the values that they give.

Measuring and `verify` both run `take_trial`, the one on a server and the other on the recorded requests.
"""

from collections.abc import Sequence
from dataclasses import replace

from benchseal.core.capacity import CapacitySearch, Send
from benchseal.core.load_metrics import (
    Request,
    UnusableError,
    figures,
    require_replies,
    time_bound,
    work,
)
from benchseal.core.study import LoadPlan
from benchseal.core.trials import Value

MOST_TRIES = 5  # of a batch that the client spoils
_UNTIMED_CONCURRENCY, _UNTIMED_REQUESTS = 4, 8  # of a search for capacity, which has no one rate
# What stands for `generated_tokens` where a server ends replies itself: for metrics that depend on a reply's
# length, and for those that are taken per token.
REPLY_TOKENS, STREAMED_TOKENS = "reply_tokens", "streamed_tokens"


def untimed_load(plan: LoadPlan) -> LoadPlan:
    """Return the load of a warm-up, or of requests that are sent again only for their answers."""
    if plan.attainment is None:
        return plan
    return replace(plan, concurrency=_UNTIMED_CONCURRENCY, requests=_UNTIMED_REQUESTS)


def take_trial(plan: LoadPlan, variant: str, metrics: Sequence[str] | None, send: Send) -> list[Value]:
    """Send a trial's batches and return its values, or raise UnusableError. A warm-up has no `metrics`."""
    if metrics is None:
        require_replies(send(untimed_load(plan)))
        return []
    sent: list[Sequence[Request]] = []

    def send_and_keep(load: LoadPlan) -> Sequence[Request]:
        sent.append(send(load))
        return sent[-1]

    if plan.attainment is not None:
        figure, bound = CapacitySearch(plan, send_and_keep).run(plan.starts.get(variant))
        done = _work(plan, figure.metric, sent[0]) if len(sent[0]) == plan.requests else None
        return [Value(figure.metric, figure.value, figure.unit, figure.better, work=done, bound=bound)]
    while True:
        try:
            found = figures(send_and_keep(plan), plan, metrics)
        except UnusableError as error:
            if error.status != "client-lagged" or len(sent) == MOST_TRIES:
                raise
        else:
            return [
                Value(
                    each.metric,
                    each.value,
                    each.unit,
                    each.better,
                    mean=each.mean,
                    work=_work(plan, each.metric, sent[0]),  # only those prompts are every variant's
                    bound=time_bound(each, sent[-1]),
                )
                for each in found
            ]


def _work(plan: LoadPlan, metric: str, requests: Sequence[Request]) -> dict[str, float]:
    """Count the tokens that a figure stands for. The guards compare the counts that both sides have.

    A server that ends replies itself cannot be held to the exact length. Time to the first token and time per
    token then remain fair if the lengths are roughly alike, or if no two requests meet.
    """
    done = work(requests)
    if not plan.allows_early_stop:
        return done
    if not metric.startswith(("ttft", "tpot")):
        done[REPLY_TOKENS] = done["generated_tokens"]
    elif plan.concurrency != 1:
        done[STREAMED_TOKENS] = done["generated_tokens"]
    if any(each.stopped for each in requests):
        del done["generated_tokens"]
    return done
