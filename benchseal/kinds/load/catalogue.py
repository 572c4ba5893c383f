"""The entries of the message catalogue for loads on a server."""

MESSAGES = {
    "shared-server": "{first} and {second} are one model on one server, so the second in a block may find "
    "its prompts cached. Give each a server of its own, or turn that cache off.",
    "server-not-frozen": "benchseal did not start the server of {variants}. Its program, model and flags "
    "are not frozen, others may have used it, and the interval does not cover how one start differs from "
    "the next. Put its version and flags in `description`.",
    "temperature-refused": "{variant} rejects a temperature of 0, so it samples at its own default, and its "
    "replies vary.",
    "compared-per-token": "{variants} ended some replies early, as a server without ignore_eos does. "
    "ttft and tpot are compared per token. Other metrics depend on a reply's length, and get a verdict only "
    "if the lengths are alike.",
    "requests-unserved": "{variant} was overloaded{where}: {unserved:,} of {requests:,} requests timed out "
    "or were refused. They miss every limit, and count with the time that they had waited.",
    "prompt-keys-ignored": "These keys in {file} are not sent: {keys}. Fields for every request go in "
    "load.body.",
    "thin-tail": "A trial has {requests} requests, so only {beyond} of them lie beyond {metrics}. Each "
    "variant's own figure is rough, and tends to be low. Raise load.requests to {enough:,} before quoting "
    "it.",
    "cache-hits-differ": "Of the prompts' tokens{where}, {variant} took {share} from its cache, and "
    "{baseline} {baseline_share}. Unless caching is what you compare, set it alike.",
}
