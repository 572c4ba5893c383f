"""The program that times one variant. It runs in the user's Python, 3.9 or later, which may lack benchseal.

So it imports only the standard library, and itself and `process/_protocol.py` by relative names. It takes
hold of its clocks before any of the user's code is loaded. Every set starts it afresh, so it leaves `typing`
to the type checker.
"""
