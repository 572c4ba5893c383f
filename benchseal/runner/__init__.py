"""A run's life: its driver, its job, its attempts and their recovery."""
