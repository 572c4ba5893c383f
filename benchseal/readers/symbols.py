"""Names for machine code that are the same in every build of it, wherever that lies."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import lru_cache

UNKNOWN = "[unknown]"
IN_KERNEL = " [kernel]"  # follows the function that the kernel was working for

_CLONE = r"\.(?:constprop|isra|part|cold|lto_priv|localalias|llvm|__uniq|specialized)(?:\.\d+)*"
_OF_ONE_BUILD = re.compile(
    rf" \[clone [^\]]*\]|(?:{_CLONE})+$"  # the compiler's copies and pieces of one function
    r"|::h[0-9a-f]{16}(?![0-9a-z_])|(?<=\w)\[[0-9a-f]{8,16}\]"  # Rust's hashes of a symbol, and of a crate
    r"|@@?[A-Z][A-Z_]*[\d.]*$"  # a symbol's version
)
_NUMBERED = re.compile(r"(?<=\w)\.\d+$")  # a static function, made unique at link time
_ADDRESS = re.compile(r"0x[0-9a-fA-F]+|\[unknown\]|\?\?\?|")
_JIT = re.compile(r"perf-\d+\.map|jitted-\d+-\d+\.so|anon|memfd:.*")
_FOLDER = re.compile(r"(?<![\w>*])(?:file://)?/(?:[^\s/():]+/)+")


@lru_cache(maxsize=1 << 16)
def function_name(symbol: str, binary: str = "") -> str:
    """Return a function's name without what differs between builds.

    Code without a symbol is named after its binary, as `[libz.so.1]`: addresses move between builds.
    """
    if not _ADDRESS.fullmatch(symbol):
        name = _FOLDER.sub("", _OF_ONE_BUILD.sub("", symbol))  # a compiler at run time gives source paths
        return name if "." in name.rpartition(".")[0] else _NUMBERED.sub("", name)
    name = os.path.basename(binary.removesuffix(" (deleted)")).strip("[]")
    return "[jit]" if _JIT.fullmatch(name) else UNKNOWN if name in ("", "???") else f"[{name}]"


def demangled(symbols: Iterable[str]) -> dict[str, str]:
    """Demangle, with c++filt, the symbols that a profiler left mangled, as older ones do Rust's."""
    mangled = sorted({each for each in symbols if re.fullmatch(r"_[RZ][\w.$]+", each)})
    if not (mangled and (program := shutil.which("c++filt"))):
        return {}
    done = subprocess.run(
        [program, "--no-params"], input="\n".join(mangled).encode(), capture_output=True, check=False
    )
    names = done.stdout.decode("utf-8", "replace").splitlines()
    return dict(zip(mangled, names, strict=True)) if len(names) == len(mangled) else {}
