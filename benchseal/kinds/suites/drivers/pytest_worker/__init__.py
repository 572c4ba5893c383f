"""Scripts that the pytest driver runs in the user's Python, from 3.9 on. They do not import benchseal."""
