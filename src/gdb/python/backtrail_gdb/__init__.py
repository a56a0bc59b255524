"""Backtrail's extension for GDB. `backtrail-gdb.py` loads it, and `session` is where it starts."""
