"""Running sanitizers and profilers, and reading what they found. See docs/evidence.md."""

from benchseal.evidence.detection import detect
from benchseal.evidence.presets import PresetStep, preset_names, steps
from benchseal.evidence.reading import EvidenceReading, Kernel

__all__ = ["EvidenceReading", "Kernel", "PresetStep", "detect", "preset_names", "steps"]
