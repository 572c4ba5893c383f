"""Driving a run through its five phases: starting it, attempting each phase, recovering, and sealing."""
