"""`benchseal.compare`: timing callables of the running program, as an ordinary campaign of functions."""
