"""The table of adapters, by schema."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchseal.schemas.harness_trials import PrepareFiles
from benchseal.schemas.legacy import schema1, schema2
from benchseal.schemas.legacy.sample_files import with_byte_order_marks


class Adapter(NamedTuple):
    """How to read a run of an earlier schema, which stored neither its study nor its rules' id."""

    rules: int
    with_defaults: Callable[[dict[str, Any]], dict[str, Any]]  # completes its stored campaign
    study_of: Callable[[dict[str, Any], Any], dict[str, Any]]  # resolves that, given the pilot's selection
    result_with_defaults: Callable[[dict[str, Any]], dict[str, Any]]  # completes its stored result
    readable_sample_files: PrepareFiles = with_byte_order_marks


ADAPTERS = {
    1: Adapter(1, schema1.with_defaults, schema1.study_of, dict),
    2: Adapter(2, schema2.with_defaults, schema2.study_of, schema2.result_with_defaults),
}
