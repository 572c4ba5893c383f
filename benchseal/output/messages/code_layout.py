"""The warning that a comparison of two binaries leaves out code layout."""

from collections.abc import Iterator, Sequence

from benchseal.messages import Message
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.schemas.result import Comparison
from benchseal.store.reader import RunReader

# Moving code by a few bytes has changed an interpreter's time by 11%, and a loop's by 50%.
_LAYOUT_RATIO = 1.5


def _digests(manifest: Manifest, names: Sequence[str]) -> set[str]:
    """Return the files' hashes. One that has none, as the system's may not, counts by its name."""
    seen = manifest.observed or Observed()
    known = {**seen.incidental, **seen.watched, **manifest.files}
    return {known.get(name, name) for name in names}


def code_layout_warnings(contents: RunReader, comparisons: Sequence[Comparison]) -> Iterator[Message]:
    """Warn if the variants' machine code differs, and its layout alone could explain the result."""
    if not contents.completed("pilot"):
        return
    campaign, manifest = contents.campaign, Manifest.read(contents.data)
    native, baseline = manifest.observed.native if manifest.observed else {}, campaign.baseline_name
    scales, first = contents.study.scales, _digests(manifest, native.get(baseline, []))

    made = set(manifest.observed.generated if manifest.observed else ())

    def differs(variant: str) -> bool:
        """Whether a variant ran other machine code. A hook may put each one's binary at the same path."""
        own, hooks = _digests(manifest, native[variant]), ("setup", "prepare")
        swapped = any(campaign.setting(variant, hook) != campaign.setting(baseline, hook) for hook in hooks)
        return bool((own - first and first - own) or (swapped and made.intersection(native[variant])))

    def may_be_layout(each: Comparison) -> bool:
        if not (each.variant in native and differs(each.variant) and each.low and each.high) or each.layouts:
            return False
        if contents.study.suite and each.verdict not in ("faster", "slower"):
            return False  # a suite varies the layout only to check a difference
        is_time = each.metric != "peak_rss" and not (each.metric in scales and scales[each.metric].exact)
        return is_time and each.low < _LAYOUT_RATIO and each.high > 1 / _LAYOUT_RATIO

    if not (close := [each.variant for each in comparisons if may_be_layout(each)]):
        return

    if campaign.has_services or not campaign.kind.supports_layouts:
        advice = Message("code-layout.unsupported")
    elif campaign.layout_count:
        advice = Message("code-layout.failed")
    elif any(campaign.setting(name, "build") for name in campaign.variants):
        advice = Message("code-layout.built")
    else:
        advice = Message("code-layout.unbuilt")
    yield Message("code-layout", baseline=baseline, variants=", ".join(dict.fromkeys(close)), advice=advice)
