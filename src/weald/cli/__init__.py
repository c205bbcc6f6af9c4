"""The command line: parse, call, show.

A command imports what it needs inside its function, so that `weald --help` loads nothing heavy.
"""

from weald.cli.app import main

__all__ = ["main"]
