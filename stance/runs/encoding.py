"""Documents -> their passages, as the model that a run starts from reads them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from stance.console import InputError
from stance.model.hub import commit_of, model_folder
from stance.model.pretrained import read_config
from stance.paper.documents import Document
from stance.runs.base_model import describe_base
from stance.runs.record import BaseModelRecord
from stance.settings import Recipe
from stance.text.passages import encode_documents
from stance.text.sentences import Splitter
from stance.text.tokenizer import Tokenizer
from stance.training.plan import Passages


@dataclass(frozen=True)
class Encoded:
    """The documents as one model reads them. The runs of a study share it."""

    passages: Passages
    splitter: str  # still 'auto' if no document needed one
    base_model: BaseModelRecord
    format: int


class Origin(TypedDict):
    """What more work on a run, or on a study's model, must have in common with the work before it."""

    base_model: BaseModelRecord
    format: int


def check_model(settings: Recipe, origin: Origin | None = None) -> Path:
    """The base model's folder, once it is known to suit the settings."""
    base = model_folder(settings.model, commit=origin["base_model"]["commit"] if origin else None)
    if origin and origin["base_model"]["commit"] != commit_of(base):
        raise InputError(f"--model {settings.model} is not the model that this work began from. Give another --out")
    most = read_config(base).max_length
    if settings.max_length > most:
        raise InputError(f"--max-length {settings.max_length} is over the {most} tokens that {settings.model} reads")
    return base


def encode_corpus(
    documents: list[Document], settings: Recipe, splitter: Splitter, origin: Origin | None = None
) -> Encoded:
    base = check_model(settings, origin)
    tokenizer = Tokenizer(base / "tokenizer.json", as_bert_segments=origin is not None and origin["format"] == 1)
    documents = list({document.id: document for document in documents}.values())
    chunks = encode_documents(documents, tokenizer, splitter, settings)
    passages = dict(zip((document.id for document in documents), chunks, strict=True))
    format = 1 if tokenizer.has_bert_segments or read_config(base).segments < 2 else 2
    return Encoded(passages, splitter.name, describe_base(settings.model, base), format)
