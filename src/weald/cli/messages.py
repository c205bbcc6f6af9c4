"""What commands say. Results go to standard output, and everything else to standard error."""

import re
import sys

from weald.runtime.results import counted as counted
from weald.runtime.results import printable

_NAME = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""  # As `repr` writes it.


def say(line: str) -> None:
    print(printable(line), flush=True)


def note(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def in_options(message: str) -> str:
    """The library's advice about its parameters, in the words of the command line."""
    message = re.sub(r"""column_types=\{(['"])(.*?)\1: '(.*?)'\}""", r'--type "\2=\3"', message)
    # A command makes its own split. The audit's sentences may be wrapped at any space.
    message = re.sub(rf"Split\s+with\s+weald\.split\(table,\s+group={_NAME}\),\s+and\s+fit", "Fit", message)
    message = re.sub(rf"weald\.split\(table,\s+(time|group)=({_NAME})\)", r"--\1 \2", message)
    message = re.sub(r"\bsplit\s+and\s+(?=fit\s+with)", "", message)
    message = re.sub(r"\bgroup=\s+to\s+split\s+and\s+to\s+fit", "--group", message)
    message = re.sub(rf"\b(time|group|ignore)=(?:\[({_NAME})\]|({_NAME}))", r"--\1 \2\3", message)
    message = re.sub(r"\btarget_transform='(\w+)'", r"--set target_transform=\1", message)
    return message.replace("column_types", "--type").replace("missing_values", "--missing")
