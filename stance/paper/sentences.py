"""Text -> sentence spans, from stanza or from a few rules.

Either one says only where sentences end. The spans are cut from the source between those points, so no text is lost.
"""

import os
import re
from collections import OrderedDict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from stance.console import InputError, progress_bar, warn
from stance.paper.chunker import Span
from stance.paper.documents import digest
from stance.paper.downloads import download_stanza

BLOCK_CHARACTERS = 20_000  # stanza's time grows with the square of a paragraph's length
REMEMBERED_TEXTS = 100_000  # about 40 MB, for articles
LONG_RUN = re.compile(r"(\S{300})\S")  # one of stanza's patterns is quadratic in an unbroken run

# A stop, with any closing quotes and brackets; a full-width stop, which needs no space; or a blank line.
STOP = re.compile(r"""(?<![.!?…])([.!?…]++)["'”’»)\]]*+(?=\s)|[。！？]++[」』”’）]*+|\n[^\S\n]*+\n""")
NEXT_WORD = re.compile(r"""\s*+["'“‘«(\[]*+(\w*)""")
LAST_WORD = re.compile(r"[\w.]*$")
INITIALS = re.compile(r"[^\W\d_a-z]|[^\W\d_](\.[^\W\d_])+")  # J, U.S, p.m
TITLES = re.compile(r"(?i)mrs?|ms|dr|prof|sen|rep|gov|gen|col|capt|lt|sgt|rev|hon|pres|mt|vs?|cf|e\.g|i\.e")
SHORT_FORMS = re.compile(
    r"(?i)st|jr|sr|inc|ltd|co|corp|etc|al|nos?|vol|fig|pp|approx|ca|dept|ave|ph\.d|jan|feb|apr|aug|sept?|oct|nov|dec"
)
# After a short form or an initial, a capital may be a name. These words never are.
OPENERS = re.compile(
    r"The|An?|This|That|These|Those|It|Its|He|She|They|We|I|You|His|Her|Their|Our|There|But|And|Yet|So|However"
    r"|In|On|At|As|By|For|From|With|After|Before|During|Since|If|When|While|Although|What|Why|How|Many|Most|Some"
)


def rule_ends(text: str) -> Iterator[int]:
    """A sentence ends at a stop, unless the next word is in lower case or the stop belongs to an abbreviation."""
    for stop in STOP.finditer(text):
        if stop[1]:
            before = first_match(LAST_WORD.search(text[max(0, stop.start() - 20) : stop.start()]), 0)
            after = first_match(NEXT_WORD.match(text, stop.end()), 1)
            shortened = INITIALS.fullmatch(before) or SHORT_FORMS.fullmatch(before)
            if after[:1].islower():
                continue
            if stop[0] == "." and (TITLES.fullmatch(before) or (shortened and not OPENERS.fullmatch(after))):
                continue
        yield stop.end()


def first_match(match: re.Match[str] | None, group: int) -> str:
    return match[group] if match else ""


def spans_between(text: str, ends: list[int]) -> list[Span]:
    spans = []
    for start, end in pairwise([0, *ends, len(text)]):
        if sentence := text[start:end].strip():
            start = text.index(sentence[0], start)
            spans.append((start, start + len(sentence)))
    return spans


def blocks(text: str) -> Iterator[Span]:
    """Cut a very long text where the rules see a sentence end, or failing that at a space."""
    start = 0
    while len(text) - start > BLOCK_CHARACTERS:
        window = text[start : start + BLOCK_CHARACTERS]
        length = max(rule_ends(window), default=0) or window.rfind(" ") + 1 or len(window)
        yield start, start + length
        start += length
    yield start, len(text)


def stanza_pipeline(language: str) -> Any:
    """With the model on disk, it opens no socket."""
    import stanza
    import torch

    folder = os.environ.get("STANZA_RESOURCES_DIR", stanza.resources.common.DEFAULT_MODEL_DIR)
    options = {"processors": "tokenize", "download_method": None, "use_gpu": False, "verbose": False}
    with torch.random.fork_rng(devices=[]):
        try:
            return stanza.Pipeline(language, dir=folder, **options)
        except (OSError, ValueError):
            download_stanza(language, Path(folder))
            return stanza.Pipeline(language, dir=folder, **options)


def stanza_ends(pipeline: Any, text: str) -> Iterator[int]:
    """The two calls inside stanza's tokenize processor, without the Document that it would build of their result.

    One text at a time: stanza's model reads a batch's padding, so in bulk a text's sentences depend on its neighbours.
    """
    import torch
    from stanza.models.tokenization.data import TokenizationDataset
    from stanza.models.tokenization.utils import output_predictions

    model = pipeline.processors["tokenize"]
    for start, end in blocks(text):
        block = LONG_RUN.sub(r"\1 ", text[start:end])  # a space takes a character's place, so offsets stay
        inputs = TokenizationDataset(
            model.config, input_text=block, vocab=model.vocab, evaluation=True, dictionary=model.trainer.dictionary
        )
        with torch.random.fork_rng(devices=[]), torch.inference_mode():
            *_, sentences = output_predictions(None, model.trainer, inputs, model.vocab, None, orig_text=block)
        yield from (start + tokens[-1]["end_char"] for tokens in sentences)
        yield end


class Splitter:
    """One for a run. It builds stanza's pipeline when a text first needs it; `name` is then no longer 'auto'."""

    def __init__(self, name: str, language: str) -> None:
        self.name, self.language = name, language
        self.pipeline: Any = None
        self.known: OrderedDict[str, np.ndarray] = OrderedDict()  # where the latest texts' sentences end, by hash

    def sentences(self, texts: list[str]) -> list[list[Span]]:
        found = []
        with progress_bar("finding sentences", len(texts), "text") as bar:
            for text in texts:
                found.append(spans_between(text, self.ends(text)))
                bar.update()
        return found

    def ends(self, text: str) -> list[int]:
        """A text is split once, however many queries or runs it meets."""
        key = digest(text)
        ends = self.known.pop(key, None)
        if ends is None:
            self.prepare()
            ends = np.fromiter(stanza_ends(self.pipeline, text) if self.name == "stanza" else rule_ends(text), np.int32)
        self.known[key] = ends
        if len(self.known) > REMEMBERED_TEXTS:
            self.known.popitem(last=False)
        return ends.tolist()

    def prepare(self) -> None:
        if self.name == "rules" or self.pipeline is not None:
            return
        try:
            self.pipeline, self.name = stanza_pipeline(self.language), "stanza"
        except Exception as error:  # a damaged model file can raise nearly anything
            cause = str(error).partition("\n")[0]
            problem = f"stanza has no usable model for the language {self.language!r} ({cause})"
            if self.name == "stanza":
                raise InputError(f"{problem}. Check STANZA_RESOURCES_DIR, or give --splitter rules") from error
            warn(f"{problem}; the built-in rules find the sentences instead")
            self.name = "rules"
