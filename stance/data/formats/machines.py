"""--machines: setting models' answers apart from people's votes, whether a column or an annotator's name marks them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from stance.console import InputError, listed
from stance.data.formats.cells import MAX_LABEL_CHARACTERS, as_shown, spell
from stance.data.formats.columns import called
from stance.data.formats.reshaping import as_key
from stance.data.formats.rows import MachineVote, Row, Source, Table
from stance.settings import Reading


def machine_columns(table: Table, settings: Reading) -> tuple[Table, Reading, dict[int, str]]:
    """Those columns get no other role. Each has its machine's name."""
    columns = {column: name for name in settings.machines or [] for column in called(table, name)}
    if columns and settings.vote_columns:
        names = [
            part for name in settings.vote_columns for part in ([name] if called(table, name) else name.split(","))
        ]
        people = [name for name in names if not columns.keys() & set(called(table, name))]
        settings = replace(settings, vote_columns=people or None)
    return replace(table, hidden=table.hidden | columns.keys()), settings, columns


@lru_cache(maxsize=4096)
def machine_vote(machine: str, answer: str) -> MachineVote:
    """An answer may be anything, as a refusal is."""
    return MachineVote(machine, spell(answer[:MAX_LABEL_CHARACTERS].strip()))


def votes_in_columns(cells: list[Any], columns: dict[int, str]) -> tuple[MachineVote, ...]:
    answers = [
        (name, cells[column] if type(cells[column]) is str else as_shown(cells[column]))
        for column, name in columns.items()
    ]
    return tuple([machine_vote(name, answer) for name, answer in answers if answer])


def set_machines_apart(rows: list[Row], machines: Sequence[str]) -> list[Row]:
    """The votes that are signed with a machine's name move from `votes` to `machine_votes`."""
    name_of = {as_key(name).casefold(): name for name in machines}
    people = {vote.annotator for row in rows for vote in row.votes}
    signed = {person: name_of[as_key(person).casefold()] for person in people if as_key(person).casefold() in name_of}

    def apart(row: Row) -> Row:
        own = [
            machine_vote(signed[vote.annotator], "#".join(vote.labels))
            for vote in row.votes
            if vote.annotator in signed
        ]
        if not own:
            return row
        votes = tuple(vote for vote in row.votes if vote.annotator not in signed)
        return row._replace(votes=votes, machine_votes=row.machine_votes + tuple(own))

    return list(map(apart, rows)) if signed else rows


def check_machines_are_there(source: Source, machines: Sequence[str]) -> None:
    """A misspelt name would leave a machine among the people."""
    found = {vote.machine for votes in {row.machine_votes for row in source.rows} for vote in votes}
    if lacking := [name for name in machines if name not in found]:
        people = sorted({vote.annotator for row in source.rows for vote in row.votes} - {""})
        columns = [
            name for roles in source.columns.values() for role in ("votes", "unused") for name in roles.get(role, [])
        ]
        raise InputError(
            f"--machines: no answer is by {listed(lacking)}. Give one of "
            f"{listed(dict.fromkeys(columns + people), width=400)}"
        )
