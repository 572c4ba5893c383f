"""Running a campaign on a machine that has none of its files: through a store, or from an archive.

A *package* is a campaign with its files, by hash. A *part* is one run of a package on one work pool.
Nothing here imports Prefect: `tasks/remote.py` starts and follows a part, and `flows/remote.py` runs it.
"""
