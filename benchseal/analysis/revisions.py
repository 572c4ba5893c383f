"""What a comparison of two revisions cannot show."""

from collections.abc import Iterator, Sequence

from benchseal.analysis.result import Comparison
from benchseal.records import Caveat
from benchseal.store.contents import Contents
from benchseal.store.manifest import Manifest

_LAYOUT_RATIO = 1.15  # moving an interpreter's code by a few bytes has changed its time by 11%


def revision_caveats(contents: Contents, comparisons: Sequence[Comparison]) -> Iterator[Caveat]:
    revisions, campaign = contents.info.revisions, contents.campaign
    if (baseline := campaign.baseline_name) not in revisions or not contents.completed("pilot"):
        return
    first = revisions[baseline]
    for name, each in revisions.items():
        alike = name in campaign.variants and campaign.variants[baseline] == campaign.variants[
            name
        ].model_copy(update={"rev": campaign.variants[baseline].rev})
        if alike and each.rev != first.rev and each.describe() == first.describe():
            yield Caveat(
                code="same-revision",
                message=f"{name} and {baseline} are both {first.describe(12)}, so any difference is noise. "
                "Only WORKTREE has uncommitted changes, and not in files that git ignores.",
            )
    manifest = Manifest.read(contents.data)
    native = manifest.observed.native if manifest.observed else {}
    code = {
        variant: sorted(manifest.files.get(name, name) for name in names) for variant, names in native.items()
    }
    close = [
        each.variant
        for each in comparisons
        if code.get(each.variant) and code.get(baseline) and code[each.variant] != code[baseline]
        if each.low and each.high and each.low < _LAYOUT_RATIO and each.high > 1 / _LAYOUT_RATIO
        if each.metric != "peak_rss" and not campaign.counts_instructions
    ]
    if close:
        yield Caveat(
            code="code-layout",
            message=f"The binaries of {baseline} and {', '.join(dict.fromkeys(close))} differ, and the "
            "interval leaves out code layout: where the linker puts the same instructions can change their "
            "time by a tenth. So the result is true of these builds, and a small difference may not come "
            "from the change. Check it with another compiler, or by counting instructions.",
        )
