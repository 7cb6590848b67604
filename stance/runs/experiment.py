"""One run, from documents to a checkpoint: the paper's section 3."""

from contextlib import ExitStack
from pathlib import Path

from stance.console import InputError, note
from stance.files import write_json
from stance.model.hardware import Hardware
from stance.paper.documents import Splits
from stance.runs.checkpoint import RUN, STATE, claimed, write_departures
from stance.runs.cross_fitting import cross_fit
from stance.runs.encoding import encode_corpus
from stance.runs.fitting import Fitted, fit
from stance.runs.open_run import open_run
from stance.runs.record import RunRecord
from stance.runs.word_files import write_words
from stance.scoring.references import no_good
from stance.settings import MODELS, Settings
from stance.tables.corpus import Corpus
from stance.text.sentences import Splitter
from stance.training.distributed import Ranks
from stance.training.plan import make_plan


def run_experiment(
    settings: Settings, corpus: Corpus, splits: Splits, out: Path, hardware: Hardware, overwrite: bool, ranks: Ranks
) -> RunRecord:
    """Train into `out`, or take up the same run there. Nothing is written until every check has passed."""
    if Path(settings.model).resolve() == out.resolve() and settings.model not in MODELS:
        raise InputError(f"--out {out} is the --model that training starts from. Give another folder")
    with ExitStack() as held:
        earlier = ranks.on_rank_zero(lambda: held.enter_context(claimed(out, settings, corpus, overwrite)))
        if earlier and earlier["finished"]:
            note(f"the run in {out} is finished already")
            return earlier

        # Documents -> chunks -> examples, and the model that will learn from them.
        splitter = Splitter(earlier["splitter"] if earlier else settings.splitter, settings.language)
        encoded = ranks.on_rank_zero(
            lambda: encode_corpus(corpus.documents + corpus.taught, settings, splitter, earlier)
        )
        plan = make_plan(splits, encoded.passages, corpus.labels, settings, corpus.taught)
        run = open_run(plan, corpus, encoded, earlier, out, hardware, ranks)

        if settings.fine_tune:
            fitted = fit(plan, run)
        else:
            features = run.features(encoded.passages if settings.cross_fit else plan.passages_to_learn)
            fitted = ranks.on_rank_zero(
                lambda: cross_fit(corpus, plan, features, out) if settings.cross_fit else fit(plan, features)
            )
            run.keep_head(fitted.head)

        return ranks.on_rank_zero(lambda: finish(run.record, fitted, len(plan.validation), out))


def finish(begun: RunRecord, fitted: Fitted, validated: int, out: Path) -> RunRecord:
    record = begun.copy()
    record["finished"], record["best"], record["temperature"] = True, fitted.best, fitted.temperature
    if fitted.words:
        record["blend"] = fitted.words[0].blend
    write_words(out, fitted.words)
    write_departures(out, fitted.departures)
    write_json(out / RUN, record)
    (out / STATE).unlink(missing_ok=True)
    if sentence := no_good(fitted.rivals["model"], fitted.rivals, validated):
        note(f"on validation: {sentence}")
    return record
