"""The public functions. Each is a command, with its flags as keywords, and a mistake raises `InputError`."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import wraps
from inspect import signature
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from stance.commands.flags import Audit, Command, Draw, Evaluate, Label, Load, Regress, Shares, Study, Train
from stance.console import InputError, library_call, note
from stance.settings import Options
from stance.typed import checked

if TYPE_CHECKING:
    from stance.annotators import Audit as Summary
    from stance.findings.groups import Share
    from stance.findings.regression import Coefficient
    from stance.prediction.classifier import Classifier
    from stance.prediction.scores import Scores
    from stance.studies.results import Results

Keywords = ParamSpec("Keywords")
Value = TypeVar("Value")


def takes(flags: Callable[Keywords, Command]) -> Callable[[Callable[[Options], Value]], Callable[Keywords, Value]]:
    """Give a function the signature of a command's flags. Its body gets those that were given, checked."""
    command: Any = flags
    by_position = [setting.name for setting in fields(command) if not setting.kw_only]

    def decorate(body: Callable[[Options], Value]) -> Callable[Keywords, Value]:
        @wraps(body)
        def function(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> Value:
            if len(arguments) > len(by_position) or keywords.keys() & by_position[: len(arguments)]:
                raise InputError(f"{body.__name__} takes {', '.join(by_position)}, once each, and then only keywords")
            given = checked(command, dict(zip(by_position, arguments, strict=False), **keywords))
            with library_call(given.get("quiet", False)):
                return body(given)

        vars(function)["__signature__"] = signature(flags).replace(return_annotation=signature(body).return_annotation)
        return function

    return decorate


def run(command: type[Command], given: Options) -> Any:
    result = resolve_name(command.function)(given)
    if result.summary:
        note(result.summary)
    return result.value


@takes(Audit)
def audit(given: Options) -> "Summary":
    """What training would see in the data: its documents, votes and agreement, and what is left out."""
    return run(Audit, given)


@takes(Train)
def train(given: Options) -> "Classifier":
    """Fine-tune an encoder on the votes, into the folder `out`. The same call again resumes.

    Ctrl-C saves the steps taken so far, and then raises `KeyboardInterrupt`.
    """
    return load(run(Train, given), device=given.get("device", "auto"), quiet=given.get("quiet", False))


@takes(Load)
def load(given: Options) -> "Classifier":
    """Open the checkpoint that `train` wrote.

    The precision is fp32 unless asked, so that a text's result does not depend on its neighbours in a batch.
    """
    from stance.prediction.classifier import Classifier

    return Classifier(Load(**given))


@takes(Evaluate)
def evaluate(given: Options) -> "Scores":
    """Score a model on its run's test split, on another `split`, or on all of `data`.

    With both, `data` is the run's own data again: that is how to score a run that was trained on rows in memory.
    """
    return run(Evaluate, given)


@takes(Label)
def label(given: Options) -> Iterator[dict[str, Any]]:
    """Each row of the data with the model's label, in order. A row is labelled when it is asked for.

    With `out`, that file is written first, as the command writes and resumes it.
    """
    return run(Label, given)


@takes(Draw)
def draw(given: Options) -> list[dict[str, Any]]:
    """`size` random rows for each query and group, as a sheet for people's votes. With `out`, it is written there."""
    return run(Draw, given)


@takes(Shares)
def shares(given: Options) -> "list[Share]":
    """Each label's share of a corpus's rows, from people's votes on a random sample of them."""
    return run(Shares, given)


@takes(Regress)
def regress(given: Options) -> "list[Coefficient]":
    """The regression of a label's share of votes on the terms `on`, as if people had voted on every row."""
    return run(Regress, given)


@takes(Study)
def study(given: Options) -> "Results":
    """Train a grid of runs into the folder `out`, compare them and write a report. The same call again resumes.

    Runs that fail are warned of and listed under 'failed'; the others go on.
    """
    return run(Study, given)
