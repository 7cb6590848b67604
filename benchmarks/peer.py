"""transformers' Trainer at its best honest settings: SDPA, dynamic padding and fused AdamW.

As a command, it is the script that a Trainer user would write in place of train.py: a row for each vote, texts cut
at 512 tokens, and the best epoch by validation loss saved. It imports nothing from stance.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments


def load_model(name: str, labels: int) -> Any:
    """With SDPA where the model has it, which is the default; DeBERTa has none."""
    return AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=labels, dtype=torch.float32, ignore_mismatched_sizes=True
    )


def training_arguments(out: str, precision: str, batch_size: int, **more: Any) -> TrainingArguments:
    return TrainingArguments(
        out,
        per_device_train_batch_size=batch_size,
        per_device_eval_batch_size=batch_size,
        learning_rate=4e-5,
        warmup_steps=0.06,
        optim="adamw_torch_fused",
        bf16=precision == "bf16",
        use_cpu=not torch.cuda.is_available(),
        dataloader_pin_memory=torch.cuda.is_available(),
        logging_nan_inf_filter=False,  # it would wait for the GPU at every step
        report_to="none",
        disable_tqdm=True,
        **more,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--data", "--model", "--out", "--precision", "--batch-size"):
        parser.add_argument(name, required=True)
    options = parser.parse_args()
    documents = [json.loads(line) for line in Path(options.data).read_text().split("\n") if line]
    labels = sorted({vote for document in documents for vote in document["votes"]})
    tokenizer = AutoTokenizer.from_pretrained(options.model)

    def rows(split: str) -> list[dict[str, Any]]:
        return [
            {**tokenizer(d["query"], d["text"], truncation="only_second", max_length=512), "label": labels.index(vote)}
            for d in documents
            if d["split"] == split
            for vote in d["votes"]
        ]

    each_epoch = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
    arguments = training_arguments(
        options.out, options.precision, int(options.batch_size), num_train_epochs=1, save_only_model=True, **each_epoch
    )
    model = load_model(options.model, len(labels))
    Trainer(model, arguments, train_dataset=rows("train"), eval_dataset=rows("val"), processing_class=tokenizer).train()


if __name__ == "__main__":
    main()
