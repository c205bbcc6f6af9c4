"""What commands say. Results go to standard output, and everything else to standard error."""

import re
import sys

from weald.runtime.results import counted as counted
from weald.runtime.results import printable


def say(line: str) -> None:
    print(printable(line), flush=True)


def note(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def in_options(message: str) -> str:
    """The library's advice about its parameters, in the words of the command line."""
    message = re.sub(r"""column_types=\{(['"])(.*?)\1: '(.*?)'\}""", r'--type "\2=\3"', message)
    message = re.sub(r"\b(time|group)=(?=['\"])", r"--\1 ", message)
    message = re.sub(r"\btarget_transform='(\w+)'", r"--set target_transform=\1", message)
    return message.replace("column_types", "--type")
