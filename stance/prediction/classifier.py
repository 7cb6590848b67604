"""The public face of a checkpoint: it checks what the caller gives, and hands that to a Predictor."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np

from stance.commands.flags import Load
from stance.console import InputError, library_call, listed
from stance.files import model_path
from stance.paper.documents import Document, digest, squeeze
from stance.prediction.explaining import Explanation
from stance.prediction.predictor import Predictor, open_predictor
from stance.prediction.warnings import warn_of_new_queries
from stance.scoring.personal import for_annotator
from stance.scoring.pooling import Prediction
from stance.settings import MAX_CHARACTERS, Data
from stance.tables import as_key, as_text
from stance.tables.columns import usual_role


class Classifier:
    """What `load` and `train` return. It cuts or chunks a text as its training run did.

    `labels`, `annotators`, `predict`, `predict_many` and `explain` are its interface. It is pickled as its folder's
    name and its options, which is cheap to send to a worker.
    """

    def __init__(self, flags: Load) -> None:
        self._predictor = open_predictor(
            model_path(flags.path), flags.device, flags.precision, flags.splitter, flags.pool, flags.chunk
        )
        self._quiet = flags.quiet
        self.labels: list[str] = list(self._predictor.labels)
        self.annotators: list[str] = list(self._predictor.annotators)

    def __reduce__(self) -> tuple[Callable[..., "Classifier"], tuple[object, ...]]:
        predictor, settings = self._predictor, self._predictor.settings
        options = {name: getattr(settings, name) for name in ("device", "precision", "splitter", "chunk")}
        return reopened, (
            Load(predictor.folder, pool=predictor.pool, quiet=self._quiet, **options),
            digest(predictor.record),
        )

    def __copy__(self) -> "Classifier":
        twin = object.__new__(Classifier)
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> "Classifier":
        return copy(self)  # nothing changes the weights, and their folder may be gone

    def predict(self, query: str, text: str, annotator: str | int | None = None) -> Prediction:
        """The stance of one text on one query. Give "" as the query if the model was trained without any.

        With one of `annotators`, it is the vote that this person would give.
        """
        return self.predict_many([(query, text)], annotator)[0]

    def predict_many(
        self, pairs: Iterable[Sequence[str]] | Data, annotator: str | int | None = None
    ) -> list[Prediction]:
        """A prediction for each (query, text), in order. It is faster than `predict` in a loop.

        An array or a DataFrame has two columns: the query and then the text, unless their names say otherwise.
        """
        if annotator is not None and as_key(annotator) not in self._predictor.annotators:
            known = (
                f"It knows {listed(self.annotators)}"
                if self.annotators
                else "Only train's --approach personal learns any"
            )
            raise InputError(f"this model does not know the annotator {annotator!r}. {known}")
        documents = [as_document(pair, number) for number, pair in enumerate(each_pair(pairs))]
        with library_call(self._quiet):
            predictions = self._predictor.predict(documents)
            warn_of_new_queries(self._predictor.record, documents)
            if annotator is None:
                return list(predictions.values())
            own = [
                self._predictor.departures.get(self._predictor.as_known(as_key(annotator), d.text)) for d in documents
            ]
            return [
                for_annotator(prediction, departure) if departure else prediction
                for prediction, departure in zip(predictions.values(), own, strict=True)
            ]

    def explain(self, query: str, text: str) -> Explanation:
        """The prediction, and for each sentence how far the label's probability falls without it."""
        document = as_document((query, text), 0)
        with library_call(self._quiet):
            warn_of_new_queries(self._predictor.record, [document])
            return self._predictor.explain(document)


@lru_cache(maxsize=2)
def reopened(flags: Load, run: str) -> Classifier:
    """A worker reads the weights once, however many tasks bring it the same classifier."""
    with library_call(quiet=False):
        classifier = Classifier(flags)
    if digest(predictor_of(classifier).record) != run:
        raise InputError(f"{flags.path} holds another run than when this classifier was loaded. Load it again")
    return classifier


def each_pair(pairs: Any) -> Iterable[object]:
    if hasattr(pairs, "itertuples"):
        roles = [usual_role(str(column)) for column in pairs.columns]
        is_reversed = len(roles) == 2 and roles[0] != roles[1] and (roles[0] == "text" or roles[1] == "query")
        return (pair[::-1] if is_reversed else pair for pair in pairs.itertuples(index=False, name=None))
    if not isinstance(pairs, Iterable):
        raise InputError(f"expected (query, text) pairs, not a {type(pairs).__name__}")
    return (pair.tolist() if isinstance(pair, np.ndarray) else pair for pair in pairs)


def as_document(pair: object, number: int) -> Document:
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(part, str) for part in pair)):
        raise InputError(f"pair {number} is not a (query, text) of two strings")
    query, text = map(as_text, pair)
    if not text.strip() or len(text) > MAX_CHARACTERS:
        raise InputError(f"pair {number}: the text is empty, or over {MAX_CHARACTERS:,} characters")
    return Document(str(number), squeeze(query), text, where=f"pair {number}")


def predictor_of(classifier: Classifier) -> Predictor:
    return classifier._predictor
