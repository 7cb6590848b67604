"""A sheet -> the page on which people vote: coding.html, with its style, its script and the rows inside it."""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

from stance.console import InputError
from stance.paper.documents import digest
from stance.tables.sheets import CHOICES, KEY


def coding_page(sheet: Sequence[Mapping[str, Any]], codebook: str) -> str:
    """What the page saves is these rows, with one person's votes."""

    def source(suffix: str) -> str:
        return files("stance.findings").joinpath(f"coding.{suffix}").read_text(encoding="utf-8")

    labels = sheet[0][CHOICES].split(" / ")  # no label has a space
    if len(labels) < 2:
        raise InputError("--page needs two or more labels to choose from. Give --labels")
    rows = [{name: spelled(cell) for name, cell in row.items() if not name.startswith("vote")} for row in sheet]
    name = digest(*labels, *(row[KEY] for row in rows))  # under which a browser keeps this sheet's votes
    data = json.dumps({"id": name, "rows": rows, "labels": labels, "codebook": codebook}, ensure_ascii=False)
    # With no < in the data, no text can end its element.
    return Template(source("html")).substitute(
        style=source("css"), script=source("js"), sheet=data.replace("<", r"\u003c")
    )


def spelled(cell: object) -> str:
    """As in the sheet's own file."""
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
