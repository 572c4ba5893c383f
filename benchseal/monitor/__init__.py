"""Sampling a machine, a process tree or its GPUs over time, and reporting on the samples."""

from benchseal.monitor.bundle import finalize
from benchseal.monitor.command import MonitoredCommand, run_monitored
from benchseal.monitor.phase_monitor import PhaseMonitor
from benchseal.monitor.records import Bundle, Summary
from benchseal.monitor.resource_monitor import ResourceMonitor
from benchseal.monitor.settings import shim_path
from benchseal.monitor.timeline import Timeline, Track, read_timeline

__all__ = [
    "Bundle",
    "MonitoredCommand",
    "PhaseMonitor",
    "ResourceMonitor",
    "Summary",
    "Timeline",
    "Track",
    "finalize",
    "read_timeline",
    "run_monitored",
    "shim_path",
]
