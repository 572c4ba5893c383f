"""Running KernelBench's files as they are: a problem with `Model`, and candidates with `ModelNew`."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import random
import sys

from .faults import UsageError, describe
from .loading import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WEIGHTS_SEED = 42  # KernelBench's own


class Problem:
    """A problem's file, which gives every model its inputs and the arguments of its constructor."""

    def __init__(self, arguments: str) -> None:
        """Load the problem. `arguments` is `path.py:get_inputs`."""
        self._path = arguments.rpartition(":")[0]
        self._inputs, self._init_inputs = load(arguments), load(f"{self._path}:get_init_inputs")
        self._torch: Any = importlib.import_module("torch")
        self._manual_seed = self._torch.manual_seed
        self._device = "cuda" if self._torch.cuda.is_available() else "cpu"
        self._torch.set_grad_enabled(False)

    def _drawn(self, make: Any, seed: int) -> tuple[Any, ...]:
        """Call `make` under a seed, and move the tensors that it returns to the device."""
        self._seed(seed)
        is_tensor = self._torch.is_tensor
        return tuple(each.to(self._device) if is_tensor(each) else each for each in make())

    def _seed(self, seed: int) -> None:
        """Seed PyTorch, `random`, and numpy if it is in use."""
        self._manual_seed(seed)
        random.seed(seed)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed(seed)

    def make(self, seed: int) -> tuple[Any, ...]:
        """Return the inputs of one call."""
        return self._drawn(self._inputs, seed)

    def model(self, reference: str) -> Any:
        """Build the model that `path.py:Class` names. Every model draws its weights from the same seed."""
        path, _, name = reference.rpartition(":")
        arguments = self._drawn(self._init_inputs, _WEIGHTS_SEED)
        try:
            model_class = load(reference) if path == self._path else getattr(self._candidate(path), name)
            self._seed(_WEIGHTS_SEED)
            return model_class(*arguments).to(self._device)
        except (Exception, SystemExit) as error:
            raise UsageError(f"cannot load {reference}: {describe(error)}") from None

    def _candidate(self, path: str) -> Any:
        """Import a candidate with a copy of the problem's globals, which KernelBench lets it use.

        It gets its own folder for extensions, since candidates tend to give theirs the same name.
        """
        path = os.path.abspath(path)
        with open(path, "rb") as source:
            digest = hashlib.sha256(source.read()).hexdigest()[:16]
        builds = os.environ.get("TORCH_EXTENSIONS_DIR") or os.path.expanduser("~/.cache/torch_extensions")
        os.environ["TORCH_EXTENSIONS_DIR"] = os.path.join(builds, f"benchseal-{digest}")
        spec = importlib.util.spec_from_file_location("kernelbench_candidate", path)
        assert spec
        assert spec.loader
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        shared = self._inputs.__globals__.items()
        vars(module).update((key, value) for key, value in shared if not key.startswith("__"))
        sys.path.insert(0, os.path.dirname(path))
        spec.loader.exec_module(module)
        return module
