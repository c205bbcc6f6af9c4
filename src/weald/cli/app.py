"""The list of commands, and the one place where a failure becomes a line of text and an exit status."""

import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from weald import __version__
from weald.cli.compare import compare
from weald.cli.demo import demo
from weald.cli.describe import describe
from weald.cli.explain import explain
from weald.cli.export import export
from weald.cli.fit import fit
from weald.cli.messages import in_options, note
from weald.cli.predict import predict
from weald.cli.report import report
from weald.errors import InputError, MissingExtraError

COMMANDS: list[Callable[..., None]] = [
    fit,
    predict,
    explain,
    report,
    describe,
    export,
    compare,
    demo,
]

_FAILED, _MISUSED, _INTERRUPTED = 1, 2, 130

app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)
for command in COMMANDS:
    app.command()(command)


@app.callback(invoke_without_command=True)
def _weald(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Fast decision forests on raw tables, with scores you can believe."""
    if version or context.invoked_subcommand is None:
        print(f"weald {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if arguments is None:
        _prepare_process()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"Warning: {in_options(str(message))}")
            return typer.main.get_command(app).main(arguments, "weald", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), _MISUSED)  # type: ignore[attr-defined]
    except (InputError, MissingExtraError) as error:
        return _fail(in_options(str(error)), _FAILED)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        return _fail(f"{cause.rstrip('.')}.", _FAILED)
    except MemoryError:
        return _fail("There is not enough memory. Try fewer rows, fewer trees or larger leaves.", _FAILED)
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED


def _prepare_process() -> None:
    # A name that the terminal cannot show must not make a finished fit fail.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Being terminated unwinds like Ctrl-C, which removes a half-written file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _fail(message: str, status: int) -> int:
    note(f"Error: {' '.join(message.splitlines())}")
    return status
