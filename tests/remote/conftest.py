from remote_workers import lab  # noqa: F401
