from remote_workers import lab, lab_of_the_module  # noqa: F401
