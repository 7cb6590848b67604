"""The command line: flags from the settings' fields, one plain message for a mistake, and the exit status."""

import argparse
import io
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import Field, fields
from pkgutil import resolve_name
from types import UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin

from stance import __version__
from stance.commands import Result
from stance.commands.flags import COMMANDS, Command
from stance.console import InputError, InputWarning, Stopped, library_call, listed, note, say, tell, warn
from stance.recipes.settings import Recipe
from stance.settings import Compute, dashed, names_in


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot spell every character
    tune_for_cpus()
    command = Command
    try:
        with warnings_as_lines():
            given = vars(build_parser("--help-all" in argv).parse_args(argv))
            command, as_json = COMMANDS[given.pop("command")], given.pop("json", False)
            with library_call(given.get("quiet", False)):
                status = show(resolve_name(command.function)(given), as_json)
        sys.stdout.flush()
    except (KeyboardInterrupt, InputError, OSError, RuntimeError, MemoryError) as error:
        status = report_failure(error, command)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # its reader has gone. Python would try again as it exits, and change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def show(result: Result, as_json: bool) -> int:
    if as_json:
        for value in result.value if isinstance(result.value, Iterator) else [result.value]:
            say(json.dumps(value, allow_nan=False))
        if result.summary:
            note(result.summary)
    else:
        (print if result.is_coloured else say)(result.text())
    return result.status


def report_failure(error: BaseException, command: type[Command]) -> int:
    """Returns the exit status. What is no mistake of the user's is raised again."""
    if isinstance(error, Stopped):
        return 128 + error.signal_number
    if isinstance(error, KeyboardInterrupt):
        tell("\ninterrupted")
        return 130
    if isinstance(error, BrokenPipeError):  # as after `| head`
        return 141
    message = str(error)
    # torch's words for it on a GPU, on Unix and on Windows.
    if isinstance(error, MemoryError) or re.search("out of memory|allocate memory|not enough memory", message):
        message = "out of memory. The data is read whole, so give a smaller file"
        if issubclass(command, Compute):
            message = "out of memory. Give a smaller --micro-batch-tokens, another --device, or less data"
    elif isinstance(error, RuntimeError):
        raise error
    if os.environ.get("LOCAL_RANK", "0") == "0":  # under torchrun, once for each machine
        tell(f"error: {message}")
    return 2


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Each of our warnings shows, whatever Python's filters say, and without a line of source."""
    show_others = warnings.showwarning

    def show_warning(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if category is InputWarning:
            tell(f"warning: {message}")
        else:
            show_others(message, category, *place, **more)

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show_warning
        yield


def tune_for_cpus() -> None:
    """Before torch is imported. docs/performance.md has the figures."""
    # oneDNN keeps a compiled kernel for each shape. Sentences have few shapes; long inputs' would grow to a gigabyte.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "512")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "128")
    # OpenMP's threads spin while they wait, which on a shared machine takes the core from the one that they wait for.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")


class Store(argparse.Action):
    """The last value of a repeated flag counts. Where that loses data, or part of a list, it is said."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, value)
        if earlier != value and self.dest not in (*names_in(Recipe), *names_in(Compute), "out"):
            lost, advice = [earlier], ""
            if self.nargs == "+":
                lost, advice = earlier, f". To give several, list them after one {flag}"
            warn(f"{flag} is given more than once. The last counts, and {listed(lost)} is dropped{advice}")
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    """A flag that is not given stays out of the result, so that a recipe or a checkpoint can fill it in."""

    def __init__(self, **options: Any) -> None:
        # A shortened flag would break when a new one shares its start.
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)
        self.register("action", None, Store)
        self._negative_number_matcher = re.compile(r"-[\d.=]")  # in --map-labels -1=against, that is no flag

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help")


def build_parser(shows_all: bool = False) -> Parser:
    parser = Parser(prog="stance", description="Multi-perspective stance detection on long documents.")
    parser.add_argument("--version", action="version", version=__version__)
    parsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        own = parsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        own.add_argument("--help-all", action="help", help="show every flag")
        if command.prints_json:
            own.add_argument("--json", action="store_true", help="print JSON alone")
        groups = {part: own.add_argument_group(part.__doc__) for part in command.__mro__[:0:-1]}
        for setting in fields(command):
            part = next(part for part in command.__mro__ if setting.name in part.__annotations__)
            options = argparse_options(setting)
            if options.pop("is_positional", False):
                own.add_argument(setting.name, **options)
                continue
            if not shows_all and setting.name not in command.common.split():
                options["help"] = argparse.SUPPRESS
            groups.get(part, own).add_argument(dashed(setting.name), **options)
    return parser


def argparse_options(setting: Field[Any]) -> dict[str, Any]:
    options, hint = dict[str, Any](), setting.type
    while (origin := get_origin(hint)) in (Union, UnionType, Sequence):  # down to the type of one value
        hint = get_args(hint)[0]
        if origin is Sequence:
            options["nargs"] = "+"
    if origin is Literal:
        options["choices"] = get_args(hint)
    elif hint is bool:
        options["action"] = argparse.BooleanOptionalAction
    elif hint in (int, float):
        options |= {"type": hint, "metavar": "N"}
    options |= setting.metadata
    if setting.default not in (None, False):
        options["help"] += f" (default: {setting.default})"
    return {key: value for key, value in options.items() if value is not None and key != "least"}
