"""The paper's section 3 in one function: from documents with votes to a checkpoint and a row of Table 1.

`train.py` makes the same calls up to the checkpoint, in runs/run.py, where it also saves and resumes. `eval.py` does
the rest, in prediction/evaluation.py. A test holds the two ways to the same weights.
"""

from pathlib import Path

from stance.paper.documents import Document, split_documents
from stance.paper.hardware import Hardware
from stance.paper.inference import chunk_probabilities
from stance.paper.loop import fine_tune, initial_state
from stance.paper.passages import Tokenizer, encode_documents
from stance.paper.perspectives import make_plan
from stance.paper.pretrained import load_encoder, model_folder, save_description, save_weights
from stance.paper.scoring import outcomes_of, pool_chunks, scores
from stance.paper.sentences import Splitter
from stance.settings import Method


def run_experiment(documents: list[Document], method: Method, hardware: Hardware, out: Path) -> dict[str, float]:
    labels = sorted({label for document in documents for label in document.labels})
    splits = split_documents(documents, seed=0, by="text")

    # Texts become chunks, and votes become examples.
    base = model_folder(method.model)
    passages = encode_documents(documents, Tokenizer(base), Splitter(method.splitter, method.language), method)
    plan = make_plan(splits, passages, labels, method)

    # Fine-tune, and keep the epoch with the lowest validation loss.
    model = load_encoder(base, len(labels), new_head_seed=method.seed)
    save_description(model, base, labels, method.max_length, out)
    for state in fine_tune(initial_state(model, hardware), plan, hardware):
        if state.just_validated and state.best is state.log[-1]:
            save_weights(model, out)

    # Pool each test document's chunks into one prediction, and score those.
    model = load_encoder(out, len(labels)).to(hardware.device)
    chunks = [passages[document.id] for document in splits["test"]]
    probabilities = chunk_probabilities(model, chunks, hardware)
    predictions = [pool_chunks(rows, own, labels) for rows, own in zip(probabilities, chunks, strict=True)]
    return scores(outcomes_of(splits["test"], predictions, labels))
