"""Multi-perspective stance detection on long documents.

    model = stance.train("labels.csv", approach="soft", chunk=True)
    stance.evaluate(model)["f1"]
    model.predict("Should the city toll its bridges?", article).label

The names in `__all__` are the Python interface. Every module of the package is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from stance.console import InputError, InputWarning

__version__ = "2.0.0"
__all__ = [
    "ChunkPrediction",
    "Classifier",
    "InputError",
    "InputWarning",
    "Prediction",
    "audit",
    "draw",
    "evaluate",
    "label",
    "load",
    "regress",
    "shares",
    "study",
    "train",
]

if TYPE_CHECKING:
    from stance.api import audit, draw, evaluate, label, load, regress, shares, study, train
    from stance.paper.scoring import ChunkPrediction, Prediction
    from stance.prediction.classifier import Classifier
else:

    def __getattr__(name: str) -> object:
        """Import NumPy and torch at first use, so that `import stance` and `--help` are instant."""
        if name not in __all__:
            raise AttributeError(f"module 'stance' has no attribute {name!r}")
        homes = {
            "Classifier": "prediction.classifier",
            "Prediction": "paper.scoring",
            "ChunkPrediction": "paper.scoring",
        }
        return getattr(import_module(f"stance.{homes.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
