"""Flags that several commands share."""

from typing import Annotated

from cyclopts import Parameter

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document on stdout.")]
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
