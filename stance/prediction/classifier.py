"""The public face of a checkpoint: it checks what the caller gives, and hands that to a Predictor."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from stance.commands.flags import Load
from stance.console import InputError, library_call, listed
from stance.paper.documents import Document, squeeze
from stance.paper.scoring import Prediction
from stance.prediction.explaining import Explanation, explain
from stance.prediction.predictor import Predictor, open_predictor
from stance.recipes.head import Departure, as_annotator
from stance.settings import MAX_CHARACTERS, Data
from stance.tables import as_text
from stance.tables.columns import usual_role
from stance.tables.votes import as_key


class Classifier:
    """What `load` and `train` return. It cuts or chunks a text as its training run did.

    `labels`, `annotators`, `predict`, `predict_many` and `explain` are its interface. It is pickled as its folder's
    name and its options, which is cheap to send to a worker.
    """

    def __init__(self, flags: Load) -> None:
        self._predictor, self._flags = open_predictor(flags), replace(flags, path=Path(flags.path).absolute())
        self.labels: list[str] = list(self._predictor.labels)
        self.annotators = list({name: None for head in self._predictor.heads for name in head.departures})

    def __reduce__(self) -> tuple[Callable[..., "Classifier"], tuple[object, ...]]:
        return reopened, (self._flags, self._predictor.identity)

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
        if annotator is not None and as_key(annotator) not in self.annotators:
            known = (
                f"It knows {listed(self.annotators)}" if self.annotators else "train's --approach personal learns them"
            )
            raise InputError(f"this model does not know the annotator {annotator!r}. {known}")
        documents = [as_document(pair, number) for number, pair in enumerate(each_pair(pairs))]
        with library_call(self._flags.quiet):
            predictions = list(self._predictor.predict(documents).values())
            self._predictor.warn_of_new_queries(Counter(document.query for document in documents))
        if annotator is None:
            return predictions
        departures = (self._predictor.head_for(document).departures.get(as_key(annotator)) for document in documents)
        return list(map(for_annotator, predictions, departures))

    def explain(self, query: str, text: str) -> Explanation:
        """The prediction, and for each sentence how far the label's probability falls without it."""
        document = as_document((query, text), 0)
        with library_call(self._flags.quiet):
            self._predictor.warn_of_new_queries({document.query: 1})
            return explain(self._predictor, document)


@lru_cache(maxsize=2)
def reopened(flags: Load, identity: str) -> Classifier:
    """A worker reads the weights once, however many tasks bring it the same classifier."""
    with library_call(flags.quiet):
        classifier = Classifier(flags)
    if predictor_of(classifier).identity != identity:
        raise InputError(f"{flags.path} holds another run than when this classifier was loaded. Load it again")
    return classifier


def for_annotator(prediction: Prediction, departure: Departure | None) -> Prediction:
    """Its chunks stay the shared model's: a person votes on the whole document."""
    if departure is None:
        return prediction
    p = as_annotator(np.array(list(prediction.probabilities.values())), departure)
    by_label = dict(zip(prediction.probabilities, p.tolist(), strict=True))
    return Prediction(list(by_label)[p.argmax()], by_label, float(p.max()), prediction.chunks)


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
