"""The ways to take a block of trials, and the bench that they work at."""
