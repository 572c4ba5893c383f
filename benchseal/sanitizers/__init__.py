"""Running sanitizers and GPU profilers, and reading what they found. See docs/reference/evidence.md."""

from benchseal.sanitizers.detection import detect
from benchseal.sanitizers.presets import PresetStep, preset_names, steps
from benchseal.schemas.evidence import EvidenceReading, Kernel

__all__ = ["EvidenceReading", "Kernel", "PresetStep", "detect", "preset_names", "steps"]
