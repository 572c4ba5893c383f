"""The wording of why a trial of a load has no figures."""

from benchseal.core.judgement import Reason
from benchseal.text import duration

_MESSAGES = {
    "request-failed": "request {found} {what}",
    "requests-unfinished": "the requests did not all end",
    "replies-without-text": "{found} of {needed} replies had no text; ask for more output_tokens, or other "
    "prompts",
    "client-lagged": "benchseal's client lagged on {found} of {needed} requests, by up to {figure}, so the "
    "times would not be the server's alone. Leave the client a core (`cpus` pins the server), lighten the "
    "load, or raise load.max_lag",
    "no-goodput": "no request kept to load.limits, and a ratio needs a goodput above zero; raise the limits, "
    "or lighten the load",
    "replies-not-streamed": "there is no {what}: {found} of {needed} replies came at once. Turn off any "
    "buffering before the server, ask for more output_tokens, or judge latency",
    "reply-not-after-due": "there is no {what}: a reply came no later than it was due",
}


def describe_unusable(reason: Reason) -> str:
    """Word the reason of an UnusableError."""
    return _MESSAGES[reason.code].format(**reason._asdict() | {"figure": duration(reason.figure or 0)})
