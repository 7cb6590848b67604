"""`draw`, `shares` and `regress`: from a corpus and people's votes on a sample of it to a finding."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from stance.commands import Result
from stance.commands.flags import Checking, Draw, Estimating, Regress, Shares
from stance.console import InputError, note, warn
from stance.files import write_text
from stance.findings.advice import Finding, draw_command
from stance.findings.drawing import draw_sheet, file_to_draw_into, write_sheet
from stance.findings.estimating import find_shares, shares_finding
from stance.findings.evidence import gather_evidence
from stance.findings.opening import open_with_sheets
from stance.findings.regressing import find_coefficients
from stance.paper.documents import squeeze
from stance.reports.blocks import holds_tables
from stance.reports.method import Method
from stance.reports.regression_page import regression_figure, regression_report, regression_table, show_regression
from stance.reports.shares_page import shares_figure, shares_report, show_shares
from stance.scoring.sampling import LEAST_CHECKED
from stance.settings import Options, Reading, dashed, overridden
from stance.tables import as_label, as_text
from stance.tables.writing import output_file


def draw(given: Options) -> Result:
    flags = Draw(**given)
    if flags.size is None:
        raise InputError("give --size N")
    out, by = file_to_draw_into(flags.out, [flags.data, flags.join]), unique(flags.by)
    queries = unique(squeeze(as_text(query)) for query in flags.query or [])
    settings = overridden(Reading(), {**given, "query": queries[0] if queries else None})
    opened = open_with_sheets(flags.data, settings, sheets_of(flags), [("--by", name) for name in by], queries)
    labels = unique(map(as_label, flags.labels or []))
    sheet = draw_sheet(opened, by, flags.size, flags.seed, labels, flags.date_format)
    if out:
        write_sheet(out, sheet)
    return Result(sheet, lambda: f"{out} holds {len(sheet):,} rows to check.")


def shares(given: Options) -> Result:
    flags = Shares(**given)
    by, size = unique(flags.by), flags.draw
    if (size is None) != (flags.out is None):
        raise InputError("give --draw N and --out FILE.csv together")
    if size is not None and size < LEAST_CHECKED:
        raise InputError(f"--draw must be at least {LEAST_CHECKED}, the fewest rows that give an honest interval")
    out, files = file_to_draw_into(flags.out, [flags.data]), finding_files(flags)
    terms = [("--by", name) for name in by]
    opened = open_with_sheets(
        flags.data, overridden(Reading(), given), sheets_of(flags), terms, predicted=flags.predicted
    )
    evidence = gather_evidence(opened, flags.date_format, flags.random_sample, not out)
    if out and size:
        write_sheet(out, draw_sheet(opened, by, size, flags.seed, [], flags.date_format))
        note("Then give it after --checked, with any earlier sheets, in place of --draw and --out")
    found = find_shares(evidence)
    finding = shares_finding(evidence, found, advises=not out)
    pages = {"report": shares_report, "figure": shares_figure}
    write_finding(finding, files, {name: partial(page, found, finding) for name, page in pages.items()})
    return Result(found, lambda: show_shares(found, finding), finding.halving)


def regress(given: Options) -> Result:
    flags = Regress(**given)
    if flags.label is None or not flags.on:
        raise InputError("give --label, and at least one term after --on")
    files, method = finding_files(flags), Method(flags.logistic, flags.cluster)
    terms = [("--on", term) for term in unique(flags.on)] + ([("--cluster", flags.cluster)] if flags.cluster else [])
    opened = open_with_sheets(
        flags.data, overridden(Reading(), given), sheets_of(flags), terms, predicted=flags.predicted
    )
    evidence = gather_evidence(opened, flags.date_format, flags.random_sample)
    options = {**given, "checked": sheets_of(flags)}
    command = partial(draw_command, path_of(flags.data), queries=list(opened.rows.layout.queries), options=options)
    found, finding = find_coefficients(
        evidence, str(flags.label), bool(flags.cluster), flags.logistic, flags.decimal, command
    )
    method = method._replace(cluster="text") if finding.clusters_texts else method
    pages = {"report": regression_report, "figure": regression_figure, "table": regression_table}
    write_finding(finding, files, {name: partial(page, found, finding, method) for name, page in pages.items()})
    return Result(found, lambda: show_regression(found, finding, method), finding.halving)


def unique(names: Iterable[str] | None) -> list[str]:
    return list(dict.fromkeys(names or []))


def path_of(data: object) -> str | None:
    return data if isinstance(data, str) else None


def sheets_of(flags: Checking) -> list[Any]:
    """One sheet or several, of which each is a file, a DataFrame or a list of dicts."""
    value = [] if flags.checked is None else flags.checked
    if isinstance(value, str | Mapping) or hasattr(value, "itertuples") or not isinstance(value, Iterable):
        return [value]
    items = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
    return [items] if items and isinstance(items[0], Mapping) else items


def finding_files(flags: Estimating) -> dict[str, Path]:
    kinds = {"report": (".html", ".htm"), "figure": (".svg",), "table": (".tex",)}
    paths = {
        name: output_file(
            dashed(name),
            getattr(flags, name, None),
            kinds[name],
            [path_of(flags.data)],
            holds_tables if name == "table" else None,
        )
        for name in kinds
    }
    return {name: path for name, path in paths.items() if path}


def write_finding(finding: Finding, files: dict[str, Path], pages: Mapping[str, Callable[[], str]]) -> None:
    for line in finding.cautions:
        warn(line)
    for name, path in files.items():
        write_text(path, pages[name]())
        note(f"wrote {path}")
