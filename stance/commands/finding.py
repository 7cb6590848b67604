"""`draw`, `shares` and `regress`: from a corpus and people's votes on a sample of it to a finding."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stance.commands import Result
from stance.commands.flags import Draw, Estimating, Regress, Shares
from stance.console import InputError, note, warn
from stance.files import write_text
from stance.findings import Remarks
from stance.findings.coding import coding_page
from stance.findings.corpus import as_name
from stance.findings.evidence import gather_evidence, open_inputs, terms_in
from stance.findings.groups import find_shares
from stance.findings.regression import find_coefficients
from stance.findings.sheets import draw_sheet
from stance.paper.documents import squeeze
from stance.reports.blocks import Block, Sentence, as_html, as_latex, as_svg, as_text, holds_tables
from stance.reports.findings import coefficient_blocks, page_blocks, share_blocks
from stance.settings import Options
from stance.tables.formats import read_text
from stance.tables.votes import as_label
from stance.tables.writing import output_file, write_rows


def draw(given: Options) -> Result:
    flags = Draw(**given)
    if flags.size is None:
        raise InputError("give --size N")
    out = output_file("--out", flags.out, (".csv",), paths_among([flags.data, flags.join]))
    if out and out.exists():
        raise InputError(f"--out {out} exists, and may hold votes. Give another name")
    page = output_file("--page", flags.page, (".html", ".htm"), [flags.codebook])
    if flags.codebook and not page:
        raise InputError("--codebook goes with --page FILE.html")
    codebook = read_text(Path(flags.codebook), flags.encoding) if flags.codebook else ""
    sheets, asked = open_inputs(flags, given, {"--by": flags.by}, unique(map(squeeze, flags.query or [])))
    sheet = draw_sheet(sheets, flags, terms_in(asked["--by"]), unique(map(as_label, flags.labels or [])))
    if page:
        write_text(page, coding_page(sheet, codebook))
        note(f"wrote {page}, which can take the sheet's place. Send it to each coder, and keep their files in a folder")
    if out:
        write_rows(out, list(sheet[0]), sheet)
        note(f"wrote {len(sheet):,} random rows to {out}. From the top down, put a label under vote1 in each")
    return Result(sheet, lambda: f"{out} holds {len(sheet):,} rows to check.")


def shares(given: Options) -> Result:
    flags = Shares(**given)
    files = files_to_write(flags)
    evidence = gather_evidence(flags, given, {"--by": flags.by})
    found = find_shares(evidence, [as_name(str(value)) for value in flags.against or []])
    return result(found, "Shares of each stance", share_blocks(found, evidence.remarks), evidence.remarks, files)


def regress(given: Options) -> Result:
    flags = Regress(**given)
    if flags.label is None or not (flags.on or flags.outcome):
        raise InputError("give --label, and at least one term after --on, or an --outcome")
    if flags.outcome and flags.logistic:
        raise InputError("--outcome is fitted by least squares, even where it is 0 or 1. Leave --logistic out")
    files, table = files_to_write(flags), output_file("--table", flags.table, (".tex",), [], holds_tables)
    single = {"--outcome": flags.outcome and [flags.outcome], "--cluster": flags.cluster and [flags.cluster]}
    evidence = gather_evidence(flags, given, {"--on": flags.on, "--controls": flags.controls, **single})
    found, remarks = find_coefficients(evidence, flags), evidence.remarks
    unit = flags.outcome or ("log-odds" if flags.logistic else "share")
    if table:
        write(table, as_latex(coefficient_blocks(found, remarks, unit, for_paper=True)))
    title = "What goes with " + (flags.outcome or f"a vote for {found[0]['label']!r}")
    return result(found, title, coefficient_blocks(found, remarks, unit), remarks, files)


def unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def paths_among(sources: list[Any]) -> list[Any]:
    return [source for source in sources if isinstance(source, str | os.PathLike)]


def files_to_write(flags: Estimating) -> tuple[Path | None, Path | None]:
    sources = paths_among([flags.data, *flags.sheets])
    report = output_file("--report", flags.report, (".html", ".htm"), sources)
    return report, output_file("--figure", flags.figure, (".svg",), sources)


def write(path: Path, text: str) -> None:
    write_text(path, text)
    note(f"wrote {path}")


def result(found: object, title: str, blocks: list[Block], remarks: Remarks, files: tuple[Path | None, ...]) -> Result:
    (report, figure), blocks = files, [*blocks, Sentence(remarks.advice)]
    for line in remarks.cautions:
        warn(line)
    if report:
        write(report, as_html(title, page_blocks([*blocks, Sentence(remarks.command)], remarks)))
    if figure:
        write(figure, as_svg(blocks))
    command = f"\n{remarks.command}".rstrip()  # on a line of its own, so that it can be pasted
    return Result(found, lambda: as_text(blocks) + command, remarks.advice + command)
