"""Flags that several commands share."""

from typing import Annotated

from cyclopts import Parameter

from benchseal.core.fairness import Check

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document on stdout.")]
Verbose = Annotated[
    bool, Parameter(name=("--verbose", "-v"), help="Also print each phase, every row and every warning.")
]
StoreOption = Annotated[
    str | None,
    Parameter(name="--store", help="A folder or s3://bucket/prefix. Default: BENCHSEAL_STORE or .benchseal."),
]
BundleArgument = Annotated[
    str,
    Parameter(
        name="RUN", help="A run id, 'latest', a folder or an archive. ARCHIVE/RUN picks one of several."
    ),
]
EXPLAIN_HELP = "Then profile the variants, and say which functions' time changed."
Explain = Annotated[bool, Parameter(name="--explain", help=EXPLAIN_HELP)]
RunArgument = Annotated[str, Parameter(name="RUN", help="A run id, a run folder or 'latest'.")]
Accept = Annotated[
    tuple[Check, ...],
    Parameter(
        name="--accept",
        help="A fairness check whose failure is intended. The result names it. Repeatable.",
        show_default=False,
        json_list=False,
    ),
]
Settings = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set",
        help="NAME=VALUE: override one of the campaign's [vars]. Repeatable.",
        show_default=False,
    ),
]
Requirements = Annotated[
    str | None,
    Parameter(help="A requirements file. The machine that measures installs it with uv, and keeps that."),
]
On = Annotated[
    tuple[str, ...],
    Parameter(
        name="--on",
        help="A Prefect work pool to measure on. Your files are sent to it through the store. "
        "Given several times, each pool measures everything, and one table is sealed.",
        show_default=False,
        json_list=False,
    ),
]
ShardOption = Annotated[
    str | None,
    Parameter(name="--shard", help="I/N: measure only this share of the cases, for `benchseal combine`."),
]
Shards = Annotated[
    int | None,
    Parameter(name="--shards", help="With --on: spread the cases over this many of a pool's workers."),
]
