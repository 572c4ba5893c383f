"""A place on the C stack has a speed of its own, so no process may keep one for all its batches."""

import pytest
from functions_support import errors, one_set, write
from support import linux_only

from benchseal.kinds.functions.worker.stack import at_random_depth

# While a thread reads this file, its last field but one is that thread's stack pointer.
NOTES_ITS_STACK = """
    def make(seed): return (seed,)
    def old(x):
        with open("/proc/thread-self/syscall") as call, open("places", "a") as places:
            print(call.read().split()[-2], file=places)
        return x
"""


@linux_only
def test_one_process_times_its_batches_at_many_places(tmp_path):
    trials, _ = one_set(write(tmp_path, ["old"], code=NOTES_ITS_STACK), blocks=40)
    assert not errors(trials["old"])
    assert len(set((tmp_path / "places").read_text().split())) >= 20


def test_the_depth_takes_nothing_from_a_recursive_function():
    def room(depth=0):
        try:
            return room(depth + 1)
        except RecursionError:
            return depth

    # Until the interpreter has specialised a call, it counts one frame more.
    depths = [at_random_depth(room) for _ in range(20)]
    assert max(depths) - min(depths) <= 1
    assert room() - min(depths) < 5


@pytest.mark.parametrize("error", [StopIteration("empty"), ValueError("bad"), SystemExit(3)])
def test_what_the_work_raises_comes_out_unchanged(error):
    def work():
        raise error

    with pytest.raises(type(error)) as caught:
        at_random_depth(work)
    assert caught.value is error
