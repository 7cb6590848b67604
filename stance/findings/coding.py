"""A sheet -> the page on which people vote: coding.html, with its style, its script and the rows inside it."""

import json
from importlib.resources import files
from string import Template
from typing import Any

from stance.console import InputError
from stance.paper.documents import digest
from stance.tables.sheets import CHOICES, DRAWN_BY, KEY


def coding_page(sheet: list[dict[str, Any]], codebook: str) -> str:
    """What the page saves is these rows, with one person's votes."""

    def source(suffix: str) -> str:
        return files("stance.findings").joinpath(f"coding.{suffix}").read_text(encoding="utf-8")

    labels = sheet[0][CHOICES].split(" / ")  # no label has a space
    if len(labels) < 2:
        raise InputError("--page needs two or more labels to choose from. Give --labels")
    rows = [row | {DRAWN_BY: json.dumps(row[DRAWN_BY], ensure_ascii=False)} for row in sheet]  # as in the sheet's file
    name = digest(*labels, *(row[KEY] for row in rows))  # under which a browser keeps this sheet's votes
    data = json.dumps({"id": name, "rows": rows, "labels": labels, "codebook": codebook}, ensure_ascii=False)
    # With no < in the data, no text can end its element.
    return Template(source("html")).substitute(
        style=source("css"), script=source("js"), sheet=data.replace("<", r"\u003c")
    )
