"""Multi-perspective stance detection on long documents.

    model = stance.load("ckpt")
    model.predict("Should the city toll its bridges?", article).label

The names in `__all__` are the Python interface. Every module of the package is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stance.console import InputError

if TYPE_CHECKING:
    from stance.classifier import Classifier, load
    from stance.predict import ChunkPrediction, Prediction

__version__ = "1.0.0"
__all__ = ["ChunkPrediction", "Classifier", "InputError", "Prediction", "load"]


def __getattr__(name: str) -> Any:
    """Import torch at first use, so that `import stance` and `--help` are instant."""
    if name in __all__:
        return getattr(import_module("stance.classifier" if name in ("Classifier", "load") else "stance.predict"), name)
    raise AttributeError(f"module 'stance' has no attribute {name!r}")
