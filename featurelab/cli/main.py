"""The `featurelab` command. Each command imports its work only when it runs."""

import atexit
import gc
import logging
import os
import sys
import warnings
from typing import Annotated

import typer

from featurelab.base.extras import advice
from featurelab.base.forks import forks_allowed
from featurelab.cli.audit import audit
from featurelab.cli.demo import demo
from featurelab.cli.explain import explain
from featurelab.cli.extract import extract
from featurelab.cli.faults import describe_fault, quiet_interrupts
from featurelab.cli.predict import predict
from featurelab.cli.run import recipe, run
from featurelab.cli.selection import compare, select

app = typer.Typer(
    help="CNN features, fast feature selection and leak-free evaluation.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command()(run)
app.command()(recipe)
app.command()(extract)
app.command()(select)
app.command()(compare)
app.command()(predict)
app.command()(explain)
app.command()(audit)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"featurelab {version('featurelab')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Take the options that come before a command."""


def _show_warning(message: Warning | str, *details: object, **more: object) -> None:
    typer.echo(f"Warning: {message}", err=True)


def main() -> None:
    """Run a command, and turn a fault that the user can mend into one line."""
    # OpenMP's threads spin while they wait, which on a busy machine slows their work tenfold.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Each saves up to a tenth of a second: typer's checks need no plugins, and a process that
    # is ending need not look for cycles.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    atexit.register(gc.freeze)
    # Imports make many objects and little garbage, and the default keeps going through them.
    gc.set_threshold(100_000, 20)
    logging.disable(logging.ERROR)  # Libraries log each quirk of a file, and of their own caches.
    warnings.showwarning = _show_warning
    try:
        with quiet_interrupts(), forks_allowed():
            app()
    except ModuleNotFoundError as error:
        # The other commands go on to build a network, whichever library they miss first.
        extra = "predict" if sys.argv[1:2] in (["audit"], ["predict"]) else "all"
        sys.exit(f"featurelab: {advice(error, extra)}")
    except Exception as error:
        if (line := describe_fault(error)) is None:
            raise
        sys.exit(f"featurelab: {line}")
