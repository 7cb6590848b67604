"""Training steps against transformers' Trainer at its best: SDPA, fused AdamW, and batches of like length.

Both learn from the same passages with dropout on, and take steps in turn. Ours are shuffled, as in any run. After one
step to warm up, every batch is new to both, so compiling kernels counts.
"""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_callback import PrinterCallback

from benchmarks.speed.setting import Row, documents_of, now, padded, tokens_in
from stance.encoders.kinds import KINDS
from stance.encoders.shortcuts import state_with_used_words
from stance.paper.hardware import choose_hardware
from stance.paper.loop import fine_tune, initial_state
from stance.paper.passages import Passage, Tokenizer, encode_documents
from stance.paper.perspectives import Example, Plan
from stance.paper.pretrained import load_encoder, model_folder
from stance.paper.sentences import Splitter
from stance.recipes.settings import Settings
from stance.runs.run import is_mostly_words

Batches = list[list[Passage]]  # the first one only warms up


def speeds(options: Namespace) -> Iterator[Row]:
    for model in options.models:
        for name, data, size in [("Sentences", options.sentences, 32), ("Chunks", options.articles, 2)]:
            settings = Settings(model=model, chunk=True, max_length=options.max_length, precision=options.precision)
            documents, tokenizer = documents_of(data, "train"), Tokenizer(model_folder(model))
            chunks = encode_documents(documents, tokenizer, Splitter("rules", "en"), settings).values()
            passages = sorted(sum(chunks, []), key=lambda passage: len(passage.ids))
            size = min(size, len(passages))
            places = [0.5, *((np.arange(options.rounds) + 0.5) / options.rounds)]  # evenly over the lengths
            starts = [int(place * (len(passages) - size)) for place in places]
            batches = [passages[start : start + size] for start in starts]
            ours, theirs = seconds_in_turn(replace(settings, batch_size=size), batches, passages)
            tokens = sum(map(tokens_in, batches[1:]))
            yield {
                "Model": model,
                "Input": name,
                "Batch": str(size),
                "Precision": choose_hardware(settings).precision,
                "stance": f"{tokens / ours:,.0f}",
                "Trainer": f"{tokens / theirs:,.0f}",
                "Times as fast": f"{theirs / ours:.2f}",
            }


def our_steps(settings: Settings, batches: Batches, whole_set: list[Passage]) -> Iterator[object]:
    model, hardware = load_encoder(model_folder(settings.model), 2, 0, KINDS), choose_hardware(settings)
    is_large = is_mostly_words(model)
    state = state_with_used_words(model, whole_set, hardware) if is_large else initial_state(model, hardware)
    for passages in (batches[0], sum(batches[1:], [])):
        examples = [Example(passage, np.array([1, 0], np.float32), 1, 1) for passage in passages]
        state.step, endless = 0, replace(settings, epochs=1, max_steps=len(batches))  # validation is never reached
        steps = fine_tune(state, Plan(endless, examples, []), hardware)
        for _ in range(len(examples) // settings.batch_size):
            yield next(steps)


def seconds_in_turn(settings: Settings, batches: Batches, whole_set: list[Passage]) -> tuple[float, float]:
    """Ours, and Trainer's."""
    ours, marks, hardware = our_steps(settings, batches, whole_set), list[float](), choose_hardware(settings)
    model = AutoModelForSequenceClassification.from_pretrained(
        model_folder(settings.model), num_labels=2, dtype=torch.float32, ignore_mismatched_sizes=True
    )

    class OurTurn(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            marks.append(now())
            next(ours)
            marks.append(now())

    def collate(passages: list[Passage]) -> dict[str, torch.Tensor]:
        inputs = padded(passages, model.config.type_vocab_size > 1) | {"labels": np.zeros(len(passages), np.int64)}
        return {name: torch.from_numpy(value) for name, value in inputs.items()}

    with tempfile.TemporaryDirectory() as out:
        arguments = TrainingArguments(
            out,
            per_device_train_batch_size=settings.batch_size,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            optim="adamw_torch_fused",
            bf16=hardware.precision == "bf16",
            use_cpu=hardware.device.type == "cpu",
            dataloader_pin_memory=hardware.device.type == "cuda",
            logging_nan_inf_filter=False,  # it would wait for the GPU at every step
            remove_unused_columns=False,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = Trainer(model, arguments, collate, sum(batches, []), callbacks=[OurTurn()])
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    seconds = np.diff(marks[1:])
    return seconds[1::2].sum(), seconds[::2].sum()
