"""The real model that tests serve."""

from pathlib import Path

from support import ROOT, unavailable


def gguf_model() -> Path:
    """SmolLM2-135M-Instruct, as `make tools` converts it with examples/llama/get_model.py."""
    path = ROOT / ".tools" / "smollm2.gguf"
    if not path.is_file():
        unavailable(".tools/smollm2.gguf")
    return path
