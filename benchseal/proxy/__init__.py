"""Reading the counters of a running remote-dspark proxy, a process of the dsv41-offload project.

The proxy is asked, through its shared memory, to write its stats file. The tensors there are never mapped.
"""

from benchseal.proxy.capturing import SeriesError, capture, capture_again, capture_series
from benchseal.proxy.results import Capture, Difference, Series, difference

__all__ = [
    "Capture",
    "Difference",
    "Series",
    "SeriesError",
    "capture",
    "capture_again",
    "capture_series",
    "difference",
]
