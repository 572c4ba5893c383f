"""Finding the program's own function behind a change in a library's, such as the caller of `malloc`."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from benchseal.core.profile_changes import mean_profile
from benchseal.core.profile_explanations import PairedProfiles, is_unnamed

# The runtimes of C, C++, Rust and Go, which may be linked into the program itself.
_RUNTIME = re.compile(
    r"(?:__|_int_|_IO_|_dl_)\w+|(?:m|c|re|aligned_)alloc|c?free|mem(?:cpy|move|set|cmp|chr)"
    r"|operator (?:new|delete).*|<?(?:std|core|alloc|__gnu_cxx)::.*|runtime\.\S+"
    r"|.*\[kernel\]|\[lib[^\]]*\.so[^\]]*\]"
)


def _is_library(frame: str, libraries: Collection[str]) -> bool:
    """Whether a frame is in one of the system's libraries, a language's runtime or the kernel."""
    return frame in libraries or bool(_RUNTIME.fullmatch(frame))


def library_callers(paired: PairedProfiles, changes: Mapping[str, float]) -> dict[str, str]:
    """Return, for each library function in `changes`, the caller that accounts for most of its change.

    `changes` has seconds by function. The caller is the nearest frame that is in no library.
    """
    libraries = set(paired.libraries)
    wanted = {name for name in changes if changes[name] and _is_library(name, libraries)}
    shares: dict[tuple[str, str], float] = defaultdict(float)
    for sign, profiles in ((-1, paired.baseline), (1, paired.variant)) if wanted else ():
        for (*above, name), seconds in mean_profile(profiles).items():
            if name in wanted:
                caller = next((each for each in reversed(above) if not _is_library(each, libraries)), None)
                if caller and not is_unnamed(caller):
                    shares[name, caller] += sign * seconds / changes[name]
    return {
        name: caller for name, caller in sorted(shares, key=shares.__getitem__) if shares[name, caller] > 0.5
    }
