"""The public functions. Options are the flags' names as keywords, and a mistake raises `InputError`.

Where a command prints more than its function returns, both call the `..._in_full` that stands under the function.
torch is imported late, because `audit` never needs it.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Never, Unpack, cast

from stance.auditing.crowd import Crowd, holds_documents, write_documents
from stance.auditing.machines import audit_machines
from stance.auditing.summary import Audit, audit_corpus
from stance.config import (
    SPLITS,
    Reading,
    Settings,
    dashed,
    options_for,
    overridden,
)
from stance.console import is_rank_zero, note
from stance.data.cleaning import Corpus
from stance.data.folds import cross_fit_splits, fold_splits
from stance.data.formats.cells import as_label, as_text
from stance.data.formats.rows import Columns, Table, squeeze
from stance.data.loading import load_corpus, why_untrainable
from stance.data.named import is_named_set
from stance.data.people import read_groups
from stance.data.sample import NOTICE
from stance.data.splits import Splits, split_documents
from stance.data.writing import output_file
from stance.errors import InputError, listed, warn
from stance.files import locked, write_text
from stance.findings.advice import Finding, draw_command
from stance.findings.drawing import draw_sheet, file_to_draw_into, write_sheet
from stance.findings.estimating import Share, find_shares, shares_finding
from stance.findings.evidence import gather_evidence
from stance.findings.opening import open_with_sheets
from stance.findings.regressing import Coefficient, find_coefficients
from stance.options import (
    AnyPath,
    AuditOptions,
    Data,
    DrawOptions,
    EvaluateOptions,
    Grouping,
    LabelOptions,
    Question,
    RegressOptions,
    SharesOptions,
    StudyOptions,
    TrainOptions,
    as_parsed,
    as_path,
    checked,
    library_call,
    path_of,
)
from stance.prediction.outcomes import Evaluation
from stance.prediction.predictions_file import holds_predictions, write_predictions
from stance.prediction.selection import recorded_split, whole_file
from stance.reports.audit_page import audit_report
from stance.reports.exports import holds_tables
from stance.reports.method import Method
from stance.reports.pages import eval_report
from stance.reports.regression_page import regression_figure, regression_report, regression_table
from stance.reports.shares_page import shares_figure, shares_report
from stance.reports.study_files import write_study_files
from stance.reports.terminal import show_columns, show_short_audit
from stance.runs.checkpoint import LOG, RUN, check_ours, read_finished_run
from stance.runs.editions import load_as_recorded, record_at
from stance.runs.presets import settings_for, source_of, warn_of_idle_options, warn_of_language
from stance.runs.record import RunRecord, goes_beyond_the_paper, recorded_settings
from stance.runs.teacher import with_teacher
from stance.scoring.sampling import LEAST_CHECKED
from stance.scoring.summary import Scores, verdict_on
from stance.studies.results import Results
from stance.typecheck import mismatch

if TYPE_CHECKING:
    from stance.prediction.classifier import Classifier
    from stance.prediction.labelling import Labeller

TRAINING = threading.RLock()  # dropout draws from the process's one generator, so threads train in turn
WHO_VOTED = (
    "needs to know who voted. Give --annotator-column NAME or, "
    "if each column of votes is one person's, --columns-are-annotators"
)


def audit(data: Data = None, **options: Unpack[AuditOptions]) -> Audit:
    """What training would see in the data: its documents, votes and agreement, and what is left out."""
    return audit_in_full(data, options)[0]


def audit_in_full(data: Data, options: AuditOptions) -> tuple[Audit, Columns, Settings]:
    options = checked(options, AuditOptions)
    with library_call(options.get("quiet", False)):
        settings, table, _ = settings_for(data, options, takes=AuditOptions.__annotations__)
        people, group_by = options.get("annotators"), options.get("group_by")
        if (people is None) != (group_by is None):
            raise InputError("give --annotators FILE and --group-by COLUMN together")
        if "epsilon" in options and not (settings.machines and 0 <= options["epsilon"] < 1):
            raise InputError("--epsilon goes with --machines, and is at least 0 and under 1")
        inputs = [settings.data, settings.join, people]
        documents = output_file("--documents", options.get("documents"), (".jsonl", ".csv"), inputs, holds_documents)
        report = output_file("--report", options.get("report"), (".html", ".htm"), inputs)
        corpus = load_corpus(settings, table)
        splits = split_documents(corpus.documents, settings.split_seed, settings.split_by)
        if problem := why_untrainable(corpus, splits, settings):
            warn(f"training would refuse this: {problem}")

        crowd, group_of = Crowd(corpus), None
        if people is not None and group_by is not None:
            if not crowd.ballots.names:
                raise InputError(f"--group-by {WHO_VOTED}")
            group_of = read_groups(Path(people), group_by, crowd.ballots.names, settings.encoding)
        found = audit_corpus(corpus, splits, settings.max_length, crowd, group_of)
        if settings.machines and corpus.documents:
            found["machines"], found["machine_control"] = audit_machines(
                corpus, crowd.ballots, options.get("epsilon", 0.1)
            )
        if documents:
            write_documents(documents, crowd)
            note(f"wrote {len(corpus.documents):,} rows to {documents}")
        if report:
            write_text(report, audit_report(found, crowd, settings.data, group_by))
            note(f"wrote {report}")
        return found, corpus.columns, settings


def train(data: Data = None, out: AnyPath = "ckpt", **options: Unpack[TrainOptions]) -> "Classifier":
    """Fine-tune an encoder on the votes, into the folder `out`. The same call again resumes.

    Ctrl-C saves the steps taken so far, and then raises `KeyboardInterrupt`.
    """
    train_in_full(data, out, options)
    return load(out, device=options.get("device") or "auto", quiet=bool(options.get("quiet")))


def train_in_full(data: Data, out: AnyPath, options: TrainOptions) -> RunRecord:
    options, out = checked(options, TrainOptions), as_path(out, "out")
    with library_call(options.get("quiet", False)):
        if is_rank_zero():
            check_ours(out, RUN)
        settings, table, _ = settings_for(data, options, record=out / RUN)
        if settings.break_ties and settings.approach != "baseline":
            warn("--break-ties does nothing without --approach baseline")
        if not settings.chunk and options.keys() & {"overlap", "chunk_size"}:
            warn("--overlap and --chunk-size do nothing in training without --chunk")
        warn_of_idle_options(settings, options)
        warn_of_language(settings, [settings.model])

        from stance.model.hardware import choose_hardware
        from stance.runs.experiment import run_experiment
        from stance.training.distributed import join_ranks

        hardware, overwrite = choose_hardware(settings), options.get("overwrite", False)
        with TRAINING, join_ranks(hardware.device) as ranks:
            settings = ranks.on_rank_zero(lambda: settings)  # another node cannot see which edition of a recipe it is
            corpus, splits = ranks.on_rank_zero(
                lambda: training_data(settings, table, None if overwrite else out / RUN)
            )
            record = run_experiment(settings, corpus, splits, out, hardware, overwrite, ranks)
        if (
            settings.data is not None
            and not is_named_set(settings.data)
            and "recipe" not in options
            and not goes_beyond_the_paper(settings)
        ):
            note("this was the paper's recipe; --recipe best starts from an entailment model, and can be more accurate")
        return record


def load(
    path: AnyPath,
    *,
    device: str = "auto",
    precision: str = "fp32",
    splitter: str | None = None,
    pool: str = "mean",
    chunk: bool | None = None,
    quiet: bool = False,
    **unknown: Never,
) -> "Classifier":
    """Open the checkpoint that `train` wrote. The options are `eval`'s flags.

    The precision is fp32 unless asked, so that a text's result does not depend on its neighbours in a batch.
    """
    if unknown:
        raise InputError(
            f"load has no option {listed(unknown)}. It has device, precision, splitter, pool, chunk and quiet"
        )
    if problem := mismatch(chunk, bool | None, "chunk"):
        raise InputError(problem)
    with library_call(quiet):
        from stance.prediction.classifier import Classifier

        return Classifier(as_path(path, "the checkpoint"), device, precision, splitter, pool, quiet, chunk)


def evaluate(
    checkpoint: "AnyPath | Classifier",
    data: Data = None,
    split: Literal["train", "val", "test"] | None = None,
    **options: Unpack[EvaluateOptions],
) -> Scores:
    """Score a model on its run's test split, on another `split`, or on all of `data`.

    With both, `data` is the run's own data again: that is how to score a run that was trained on rows in memory.
    """
    scores = evaluate_in_full(checkpoint, data, split, options).scores
    if (sentence := verdict_on(scores)) and not options.get("quiet"):
        note(sentence)
    return scores


def evaluate_in_full(
    checkpoint: "AnyPath | Classifier", data: Data, split: str | None, options: EvaluateOptions
) -> Evaluation:
    options = checked(options, EvaluateOptions)
    if split is not None and split not in SPLITS:
        raise InputError(f"split must be one of {', '.join(SPLITS)}, not {split!r}")
    with library_call(options.get("quiet", False)):
        from stance.prediction.classifier import Classifier, predictor_of
        from stance.prediction.evaluation import evaluate_selection, without_long_queries, without_seen

        if isinstance(checkpoint, Classifier):
            folder, record = predictor_of(checkpoint).folder, predictor_of(checkpoint).record
        else:
            folder = as_path(checkpoint, "the checkpoint")
            record = read_finished_run(folder)
        source, table = source_of(
            data, options.get("records") or (recorded_settings(record).records if split else None)
        )
        joined = options.get("join") or recorded_settings(record).join
        inputs = [source, record["data"]["source"], joined, folder / LOG]
        predictions = output_file(
            "--predictions", options.get("predictions"), (".jsonl", ".csv"), inputs, holds_predictions
        )
        report = output_file("--report", options.get("report"), (".html", ".htm"), inputs)

        reading = options_for(Reading, options)
        if source is not None:
            reading["data"] = source
        if source is None or split is not None:
            selection = recorded_split(record, split or "test", reading, table)
        else:
            selection = whole_file(record, reading, table)
            note("\n".join(show_columns(selection.corpus.columns)))
        if record["data"]["source"] is None:
            note(f"this model was trained on the sample; {NOTICE}")

        if not isinstance(checkpoint, Classifier):
            checkpoint = load(folder, device=options.get("device", "auto"), precision="auto")
        predictor = predictor_of(checkpoint).reconfigured(options)
        selection = without_seen(predictor, without_long_queries(predictor, selection))
        if report and not selection.voted:
            raise InputError("--report compares predictions with votes, and there are none to score. Leave it out")
        evaluation = evaluate_selection(predictor, selection)
        if predictions:
            write_predictions(predictions, selection.entries, evaluation.predictions, record["labels"])
            note(f"wrote {len(selection.entries):,} rows to {predictions}")
        elif unvoted := sum(not document.votes for document in selection.documents):
            note(f"{unvoted:,} documents have no votes; --predictions FILE.csv writes their labels")
        if report:
            write_text(report, eval_report(evaluation))
            note(f"wrote {report}")
        return evaluation


def label(checkpoint: "AnyPath | Classifier", data: Data, **options: Unpack[LabelOptions]) -> Iterator[dict[str, Any]]:
    """Each row of the data with the model's label, in order. A row is labelled when it is asked for.

    With `out`, that file is written first, as the command writes and resumes it.
    """
    from stance.prediction.labelled_file import read_labelled

    labeller, out = label_in_full(checkpoint, data, options)
    return read_labelled(labeller, out) if out else labeller.rows(bool(options.get("quiet")))


def label_in_full(
    checkpoint: "AnyPath | Classifier", data: Data, options: LabelOptions
) -> tuple["Labeller", Path | None]:
    options = checked(options, LabelOptions)
    with library_call(options.get("quiet", False)):
        from stance.prediction.classifier import Classifier, predictor_of
        from stance.prediction.labelled_file import holds_labels, write_labelled
        from stance.prediction.labelling import Labeller
        from stance.training.distributed import join_ranks

        if not isinstance(checkpoint, Classifier):
            checkpoint = load(checkpoint, device=options.get("device", "auto"), precision="auto")
        predictor = predictor_of(checkpoint).reconfigured({"chunk": True, **options})
        inputs = [path_of(data), options.get("join"), predictor.record["data"]["source"], predictor.folder / LOG]
        inputs.append(predictor.settings.teacher)
        out = output_file("--out", options.get("out"), (".csv", ".jsonl"), inputs, holds_labels)
        labeller = Labeller(predictor, data, options)
        note("\n".join(show_columns(labeller.pairs.columns)))
        if out:
            with join_ranks(predictor.hardware.device) as ranks:
                write_labelled(labeller, out, options, ranks)
        return labeller, out


def draw(data: Data, size: int, **options: Unpack[DrawOptions]) -> list[dict[str, Any]]:
    """`size` random rows for each query and group, as a sheet for people's votes. With `out`, it is written there."""
    options, size = checked(options, DrawOptions), cast(int, as_parsed(size, int))
    if problem := mismatch(size, int, "size") or (size < 1 and f"--size must be at least 1, not {size}"):
        raise InputError(problem)
    with library_call(options.get("quiet", False)):
        out, by = file_to_draw_into(options.get("out"), [data, options.get("join")]), unique(options.get("by"))
        queries = unique(squeeze(as_text(query)) for query in options.get("query") or [])
        settings = overridden(Reading(), {**options, "query": queries[0] if queries else None})
        opened = open_with_sheets(
            data, settings, options.get("checked") or [], [("--by", name) for name in by], queries
        )
        labels = unique(map(as_label, options.get("labels") or []))
        sheet = draw_sheet(opened, by, size, options.get("seed"), labels, options.get("date_format"))
        if out:
            write_sheet(out, sheet)
        return sheet


def unique(names: Iterable[str] | None) -> list[str]:
    return list(dict.fromkeys(names or []))


def shares(data: Data, by: str | Sequence[str] = (), **options: Unpack[SharesOptions]) -> list[Share]:
    """Each label's share of the rows that `label` gave, corrected by people's votes on a random sample of them."""
    return shares_in_full(data, by, options)[0]


def shares_in_full(data: Data, by: str | Sequence[str], options: SharesOptions) -> tuple[list[Share], Finding]:
    options, by = checked(options, SharesOptions), unique(checked(Grouping(by=by), Grouping).get("by"))
    size = options.get("draw")
    if (size is None) != (options.get("out") is None):
        raise InputError("give --draw N and --out FILE.csv together")
    if size is not None and size < LEAST_CHECKED:
        raise InputError(f"--draw must be at least {LEAST_CHECKED}, the fewest rows that give an honest interval")
    with library_call(options.get("quiet", False)):
        out, files = file_to_draw_into(options.get("out"), [data]), finding_files(data, options)
        opened = open_with_sheets(
            data,
            overridden(Reading(), options),
            options.get("checked") or [],
            [("--by", name) for name in by],
            predicted=options.get("predicted"),
        )
        evidence = gather_evidence(opened, options.get("date_format"), options.get("random_sample", False), not out)
        if out and size:
            write_sheet(out, draw_sheet(opened, by, size, options.get("seed"), [], options.get("date_format")))
            note("Then give it after --checked, with any earlier sheets, in place of --draw and --out")
        found = find_shares(evidence)
        finding = shares_finding(evidence, found, advises=not out)
        write_finding(
            finding,
            files,
            {"report": lambda: shares_report(found, finding), "figure": lambda: shares_figure(found, finding)},
        )
        return found, finding


def regress(
    data: Data, label: str | int, on: str | Sequence[str], **options: Unpack[RegressOptions]
) -> list[Coefficient]:
    """The regression of a label's share of votes on the terms `on`, as if people had voted on every row."""
    return regress_in_full(data, label, on, options)[0]


def regress_in_full(
    data: Data, label: str | int, on: str | Sequence[str], options: RegressOptions
) -> tuple[list[Coefficient], Finding, Method]:
    options, asked = checked(options, RegressOptions), checked(Question(label=label, on=on), Question)
    if "label" not in asked or not asked.get("on"):
        raise InputError("give --label, and at least one term after --on")
    with library_call(options.get("quiet", False)):
        files, method = finding_files(data, options), Method(options.get("logistic", False), options.get("cluster"))
        terms = [("--on", term) for term in unique(asked["on"])] + (
            [("--cluster", method.cluster)] if method.cluster else []
        )
        opened = open_with_sheets(
            data,
            overridden(Reading(), options),
            options.get("checked") or [],
            terms,
            predicted=options.get("predicted"),
        )
        evidence = gather_evidence(opened, options.get("date_format"), options.get("random_sample", False))
        command = partial(draw_command, path_of(data), queries=list(opened.rows.layout.queries), options=options)
        found, finding = find_coefficients(
            evidence, str(label), bool(method.cluster), method.logistic, options.get("decimal"), command
        )
        method = method._replace(cluster="text") if finding.clusters_texts else method
        pages = {"report": regression_report, "figure": regression_figure, "table": regression_table}
        write_finding(finding, files, {name: partial(page, found, finding, method) for name, page in pages.items()})
        return found, finding, method


def finding_files(data: Data, options: Mapping[str, Any]) -> dict[str, Path]:
    kinds = {"report": (".html", ".htm"), "figure": (".svg",), "table": (".tex",)}
    paths = {
        name: output_file(
            dashed(name), options.get(name), kinds[name], [path_of(data)], holds_tables if name == "table" else None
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


def study(data: Data = None, out: AnyPath = "study", **options: Unpack[StudyOptions]) -> Results:
    """Train a grid of runs into the folder `out`, compare them and write a report. The same call again resumes.

    Runs that fail are warned of and listed under 'failed'; the others go on.
    """
    if dict(options).pop("cross_fit", None):
        raise InputError("a study tests every document with --folds K, and does not cross-fit")
    options, out = checked(options, StudyOptions), as_path(out, "out")
    if "LOCAL_RANK" in os.environ:
        raise InputError("a study runs in one process. Start it without torchrun")
    with library_call(options.get("quiet", False)):
        from stance.studies.conduct import conduct_study
        from stance.studies.folder import STUDY
        from stance.studies.grid import VARYING, check_tests_are_unseen, make_grid, most_demanding, warn_of_grid

        check_ours(out, STUDY)
        settings, table, preset = settings_for(data, options, record=out / STUDY, varying=VARYING)
        grid = make_grid(options, preset)
        warn_of_language(settings, (run.model for run in grid))
        warn_of_idle_options(settings, options)
        warn_of_grid(settings, grid)
        corpus, splits = training_data(
            most_demanding(grid[0].split_settings(settings), grid),
            table,
            None if options.get("overwrite") else out / STUDY,
        )
        if options.get("overwrite") or not (out / STUDY).exists():  # a stored study must still open
            check_tests_are_unseen(corpus, {"test": corpus.documents} if options.get("folds") else splits, grid)
        with TRAINING, locked(out):
            results, tested = conduct_study(settings, grid, corpus, splits, out, options.get("overwrite", False))
            write_study_files(results, tested, settings.data, corpus, out)
        review = ", review.csv and " if results["folds"] else " and "
        note(f"wrote results.json, results.md, results.tex{review}report.html in {out}")
        return results


def training_data(settings: Settings, table: Table | None, record: Path | None) -> tuple[Corpus, Splits]:
    corpus = load_as_recorded(settings, table, record_at(record))
    if settings.teacher and corpus.documents:
        corpus = with_teacher(corpus, settings)
    if settings.cross_fit:
        splits = (
            cross_fit_splits(corpus.documents, settings.cross_fit, settings.split_seed)[0] if corpus.documents else {}
        )
    elif settings.fold:
        splits = fold_splits(corpus.documents, settings.fold, settings.split_seed, settings.split_by)
    else:
        splits = split_documents(corpus.documents, settings.split_seed, settings.split_by)
    if problem := why_untrainable(corpus, {} if settings.cross_fit else splits, settings):
        raise InputError(problem)
    if settings.learns_annotators and not any(document.annotators for document in splits["train"]):
        raise InputError(f"--approach {settings.approach} {WHO_VOTED}")
    shown = {"cross-fitted": corpus.documents} if settings.cross_fit else splits
    note(show_short_audit(audit_corpus(corpus, shown, settings.max_length), corpus.columns))
    if corpus.machine_documents:
        note(
            f"{len(corpus.machine_documents):,} further documents have only machines' votes, and are for training alone"
        )
    if (settings.fold or settings.cross_fit) and any(document.split for document in corpus.documents):
        warn("the data's own splits are set aside: the folds are drawn from all its documents")
    return corpus, splits
