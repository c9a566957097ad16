"""The `bapmos` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import io
import json
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from bapmos import __version__
from bapmos.cli.reporting import emit
from bapmos.errors import OUT_OF_MEMORY, BapmosError, explain

COMMANDS = (
    "demo",
    "train",
    "search",
    "score",
    "segment",
    "evaluate",
    "info",
    "export",
    "volumes",
    "add",
    "names",
    "weights",
    "study",
)
# Ready to be written when there is no memory left to word a message with.
_NO_MEMORY_EVENT = f"{json.dumps({'event': 'error', 'message': OUT_OF_MEMORY})}\n".encode()
_NO_MEMORY_LINE = f"bapmos: {OUT_OF_MEMORY}\n".encode()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BapmosError(f"{message[:1].upper()}{message[1:]}. See '{self.prog} --help'.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for a mistake that the user can mend."""
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def run() -> None:
        args = _parser().parse_args(arguments)
        args.run(args)

    return exit_status(run, events="--events" in arguments)


def exit_status(run: Callable[[], None], events: bool) -> int:
    """Call `run`, and tell the user of a failure that they can mend. Defects are raised."""
    try:
        try:
            run()
        except Exception as error:
            if (message := explain(error)) is None:
                raise
            if events:
                emit("error", message=message)
            print(f"bapmos: {message}", file=sys.stderr)
            return 2
    except KeyboardInterrupt:
        print("bapmos: Interrupted.", file=sys.stderr)
        return 130
    except MemoryError:
        if events:
            os.write(1, _NO_MEMORY_EVENT)
        os.write(2, _NO_MEMORY_LINE)
        return 2
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="bapmos",
        description="Contour organs on ultrasound with SAM and bandit-chosen prompts.",
    )
    parser.add_argument("--version", action="version", version=f"bapmos {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"bapmos.cli.{name}")
        text = module.__doc__ or ""
        command = commands.add_parser(name, help=text.partition("\n")[0], description=text)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser
