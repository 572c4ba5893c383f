"""Method 1: a count of blocks that the pilot fixes, and a signed-rank interval at 95% in each replicate.

It is released, and so never changes. Later methods build on its parts.
"""

from benchseal.method.v1.judging import judge, observe
from benchseal.method.v1.planning import plan, rehearse
from benchseal.method.v1.schedule import course
from benchseal.method.v1.stored import stored_keys, with_defaults

__all__ = ["course", "judge", "observe", "plan", "rehearse", "stored_keys", "with_defaults"]
