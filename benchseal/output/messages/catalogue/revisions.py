"""Warnings about revisions, their builds and their code layouts."""

MESSAGES = {
    "empty-submodule": "The submodule {submodule} is empty in your clone, and so in the checkouts too. A "
    "build may quietly use something else in its place. To have it: git submodule update --init --recursive",
    "no-layouts.too-slow": "Raise {@budget.pilot}, or link faster, as with lld and without link-time "
    "optimization.",
    "no-layouts.other-chains": "For a build that benchseal cannot repeat, use {{layout}} in it.",
    "no-layouts": "Layouts were not varied: {cause}. So the result holds only for the programs as they were "
    "built. {advice} To go without this warning, {@layouts.off}.",
    "layouts-unaligned": "Some code is aligned to 32 bytes or more, which would hold its neighbours at one "
    "offset by chance. So the layouts align all compiled code of the build to 16 bytes, and only the "
    "as-built figure shows what the wider alignment does. If that is your change, {@layouts.off}.",
    "code-layout.unsupported": "--layouts cannot vary it here, so check the result with another compiler or "
    "linker.",
    "code-layout.failed": "--layouts could not vary it here, so check the result by counting instructions.",
    "code-layout.unbuilt": "To vary it, have {@build} link them, and {@layouts.on}.",
    "code-layout.built": "To vary it, {@layouts.on}.",
    "code-layout": "The binaries of {baseline} and {variants} differ, and the interval leaves out code "
    "layout: where the linker puts the same instructions can change their time by a tenth, and a small "
    "loop's by half. So the result is true of these binaries, and may not be of their sources. {advice}",
}
