"""Multi-Perspective Stance Detection (Muscato et al., 2024), whole, in one file that reads from top to bottom.

    python minimal.py --data labels.jsonl --model google-bert/bert-base-uncased --approach multi --chunk

The task is to say whether a text is for, against or neutral on a query. Each line of the data is a document, such as

    {"query": "Toll the bridge?", "text": "...", "votes": ["pro", "pro", "neutral"], "split": "train"}

The paper makes two changes to the usual way of training a classifier: it learns from every annotator's vote and not
from their majority (part 1), and it reads a long text in chunks and does not cut it (part 2). Parts 3 and 4 are BERT
and its training loop, and part 5 scores the result. The package `stance` is tested against this file.

Shapes: B inputs of L tokens; width C; H heads of width D = C / H; K labels.
"""

import argparse
import json
import math
import random
import re
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Encoding, Tokenizer
from torch import Tensor, nn

MAX_LENGTH = 512  # tokens in one input, the query included
OVERLAP = 0.1  # the share of a chunk that the next may repeat
BATCH_SIZE = 32
LEARNING_RATE = 4e-5
WARM_UP = 0.06  # the share of the steps in which the learning rate rises
SEED = 42
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MIXED_PRECISION = DEVICE == "cuda"  # most CPUs are slower in 16 bits than in 32


# 1. Votes -> targets


@dataclass
class Document:
    query: str
    text: str
    votes: list[str]
    split: str
    inputs: list[Encoding] = field(default_factory=list)  # part 2 fills these in


def read_documents(path: str) -> list[Document]:
    """A document that names no split is dealt to one, 70/15/15."""
    dealer, documents = random.Random(0), []
    with open(path, encoding="utf-8") as file:
        for line in file:
            row = json.loads(line)
            split = row.get("split") or dealer.choices(["train", "val", "test"], [70, 15, 15])[0]
            documents.append(Document(row.get("query", ""), row["text"], list(map(str, row["votes"])), split))
    return documents


def majority(votes: list[str]) -> str | None:
    """None where the top votes tie."""
    top = Counter(votes).most_common(2)
    is_tie = len(top) == 2 and top[0][1] == top[1][1]
    return None if is_tie else top[0][0]


def targets(document: Document, approach: str) -> list[str]:
    """The paper's whole idea. The model sees the document once for each label that this returns."""
    if approach == "multi":
        return sorted(document.votes)  # pro, pro, neutral -> neutral, pro, pro
    winner = majority(document.votes)
    return [] if winner is None else [winner]  # pro, pro, neutral -> pro. The baseline drops a tied document


# 2. Sentences -> overlapping chunks -> inputs


def sentences_of(text: str) -> list[str]:
    """A stop and a space end a sentence. The paper asks the library stanza, which also knows that 'Dr.' ends none."""
    return re.split(r"(?<=[.!?])\s+", text.strip())


def split_to_fit(text: str, size: int, count: Callable[[str], int], marks: str = ";:, ") -> list[str]:
    """A sentence that is longer than a chunk breaks at semicolons; failing that at colons, commas, then spaces."""
    if count(text) <= size or not marks:
        return [text]
    pieces = text.split() if marks[0] == " " else re.split(f"(?<={marks[0]}) ", text)
    parts = []
    for piece in pieces:
        parts += split_to_fit(piece, size, count, marks[1:])
    return parts


def chunks_of(sentences: list[str], size: int, count: Callable[[str], int]) -> list[str]:
    """Fill each chunk with whole sentences, up to `size` tokens, and open the next with its last few."""
    waiting = []
    for sentence in sentences:
        waiting += split_to_fit(sentence, size, count)

    def tokens(parts: list[str]) -> int:
        return count(" ".join(parts))

    chunks: list[str] = []
    repeated: list[str] = []  # from the end of the chunk before
    while waiting:
        new = [waiting.pop(0)]
        while repeated and tokens(repeated + new) > size:  # the overlap gives way to one new sentence
            repeated.pop(0)
        while waiting and tokens(repeated + new + waiting[:1]) <= size:
            new.append(waiting.pop(0))
        chunks.append(" ".join(repeated + new))

        repeated = []  # the last sentences that fit in the overlap
        while new and tokens(new[-1:] + repeated) <= int(size * OVERLAP):
            repeated.insert(0, new.pop())
    return chunks


def inputs_of(document: Document, tokenizer: Tokenizer, chunk: bool) -> list[Encoding]:
    """[CLS] query [SEP] text [SEP], for each chunk; or just once, with the text cut where the room ends."""

    def count(text: str) -> int:
        return len(tokenizer.encode(text, add_special_tokens=False))

    room = MAX_LENGTH - (count(document.query) + 3 if document.query else 2)  # [CLS] and [SEP] are a token each
    texts = [document.text]
    if chunk and count(document.text) > room:
        texts = chunks_of(sentences_of(document.text), room, count)

    query, inputs = tokenizer.encode(document.query, add_special_tokens=False), []
    for text in texts:
        tokens = tokenizer.encode(text, add_special_tokens=False)
        tokens.truncate(room)
        inputs.append(tokenizer.post_process(query, tokens) if document.query else tokenizer.post_process(tokens))
    return inputs


def padded(inputs: list[Encoding]) -> tuple[Tensor, Tensor, Tensor]:
    """Each (B, L): the ids; their segments, 0 in the query and 1 in the text; and which are real, not padding."""

    def table(rows: list[list[int]]) -> Tensor:
        return nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(DEVICE)

    ids, segments = table([x.ids for x in inputs]), table([x.type_ids for x in inputs])
    return ids, segments, table([[1] * len(x) for x in inputs]).bool()


# 3. BERT: inputs -> logits


class Layer(nn.Module):
    def __init__(self, config: dict) -> None:
        super().__init__()
        width, inner_width = config["hidden_size"], config["intermediate_size"]
        self.heads = config["num_attention_heads"]
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.attention_out = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, eps=1e-12)
        self.up = nn.Linear(width, inner_width)
        self.down = nn.Linear(inner_width, width)
        self.norm = nn.LayerNorm(width, eps=1e-12)
        self.dropout = nn.Dropout(config["hidden_dropout_prob"])

    def forward(self, x: Tensor, is_real: Tensor) -> Tensor:
        B, L, C = x.shape
        H, D = self.heads, C // self.heads

        # Attention: each token takes a weighted mean of all the tokens' values, and none of the padding's.
        q = self.query(x).view(B, L, H, D).transpose(1, 2)  # (B, H, L, D)
        k = self.key(x).view(B, L, H, D).transpose(1, 2)
        v = self.value(x).view(B, L, H, D).transpose(1, 2)
        scores = q @ k.transpose(2, 3) / math.sqrt(D)  # (B, H, L, L)
        scores = scores.masked_fill(~is_real[:, None, None, :], -math.inf)
        attended = self.dropout(scores.softmax(-1)) @ v  # (B, H, L, D)
        attended = attended.transpose(1, 2).reshape(B, L, C)
        x = self.attention_norm(x + self.dropout(self.attention_out(attended)))

        # The feed-forward network, on each token alone.
        return self.norm(x + self.dropout(self.down(F.gelu(self.up(x)))))


class Bert(nn.Module):
    def __init__(self, config: dict, labels: int) -> None:
        super().__init__()
        width = config["hidden_size"]
        self.word = nn.Embedding(config["vocab_size"], width)
        self.position = nn.Embedding(config["max_position_embeddings"], width)
        self.segment = nn.Embedding(2, width)
        self.embedding_norm = nn.LayerNorm(width, eps=1e-12)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["num_hidden_layers"]))
        self.pooler = nn.Linear(width, width)
        self.classifier = nn.Linear(width, labels)
        self.dropout = nn.Dropout(config["hidden_dropout_prob"])

    def forward(self, ids: Tensor, segments: Tensor, is_real: Tensor) -> Tensor:
        positions = torch.arange(ids.shape[1], device=ids.device)
        x = self.word(ids) + self.segment(segments) + self.position(positions)  # (B, L, C)
        x = self.dropout(self.embedding_norm(x))
        for layer in self.layers:
            x = layer(x, is_real)
        summary = torch.tanh(self.pooler(x[:, 0]))  # (B, C): the first token, [CLS], speaks for the input
        return self.classifier(self.dropout(summary))  # (B, K)


NAMES_ON_THE_HUB = {  # {} is a layer's number
    "word": "embeddings.word_embeddings",
    "position": "embeddings.position_embeddings",
    "segment": "embeddings.token_type_embeddings",
    "embedding_norm": "embeddings.LayerNorm",
    "query": "encoder.layer.{}.attention.self.query",
    "key": "encoder.layer.{}.attention.self.key",
    "value": "encoder.layer.{}.attention.self.value",
    "attention_out": "encoder.layer.{}.attention.output.dense",
    "attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
    "up": "encoder.layer.{}.intermediate.dense",
    "down": "encoder.layer.{}.output.dense",
    "norm": "encoder.layer.{}.output.LayerNorm",
    "pooler": "pooler.dense",
}


def fetch(model: str, file: str) -> str:
    return str(Path(model, file)) if Path(model).is_dir() else hf_hub_download(model, file)


def load_bert(name: str, labels: int) -> Bert:
    """Every weight is the pretrained one, but for the classifier's, which start small and random."""
    model = Bert(json.loads(Path(fetch(name, "config.json")).read_text()), labels)
    stored = {}
    for key, tensor in load_file(fetch(name, "model.safetensors")).items():  # older files have older names
        stored[key.removeprefix("bert.").replace("gamma", "weight").replace("beta", "bias")] = tensor

    for name, module in model.named_modules():  # as "word", or "layers.3.up"
        layer, _, role = name.removeprefix("layers.").rpartition(".")
        if role in NAMES_ON_THE_HUB:
            their_name = NAMES_ON_THE_HUB[role].format(layer)
            module.load_state_dict({kind: stored[f"{their_name}.{kind}"] for kind in module.state_dict()})
    nn.init.normal_(model.classifier.weight, std=0.02, generator=torch.Generator().manual_seed(SEED))
    nn.init.zeros_(model.classifier.bias)
    return model.to(DEVICE)


# 4. Training


def learning_rate(step: int, steps: int) -> float:
    """Up in a straight line, then down in one."""
    warm_up = math.ceil(WARM_UP * steps)
    if step < warm_up:
        return LEARNING_RATE * (step + 1) / warm_up
    return LEARNING_RATE * (steps - step) / (steps - warm_up)


def train(model: Bert, documents: list[Document], labels: list[str], approach: str, epochs: int) -> None:
    """Leaves the model as it was after its best epoch."""
    examples = []  # every chunk of a document carries every one of its targets
    for document in in_split(documents, "train"):
        for target in targets(document, approach):
            examples += [(chunk, labels.index(target)) for chunk in document.inputs]

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.0)  # its rate is set at each step, below
    # In fp16 a small gradient would round to zero. The scaler multiplies the loss, and so every gradient, to keep it.
    scaler = torch.amp.GradScaler(DEVICE, enabled=MIXED_PRECISION)
    step, steps = 0, epochs * math.ceil(len(examples) / BATCH_SIZE)
    best_loss, best_weights = math.inf, model.state_dict()
    print(f"{len(examples):,} examples, {steps:,} steps", flush=True)

    for epoch in range(epochs):
        model.train()
        order = np.random.default_rng([SEED, epoch]).permutation(len(examples))
        for start in range(0, len(order), BATCH_SIZE):
            batch = [examples[i] for i in order[start : start + BATCH_SIZE]]
            with torch.autocast(DEVICE, torch.float16, enabled=MIXED_PRECISION):  # matrix products in 16 bits
                logits = model(*padded([chunk for chunk, _ in batch]))
            loss = F.cross_entropy(logits.float(), torch.tensor([label for _, label in batch], device=DEVICE))

            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)  # before clipping, or the limit would mean nothing
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.param_groups[0]["lr"] = learning_rate(step, steps)
            scaler.step(optimizer)  # this is optimizer.step(), unless a gradient overflowed
            scaler.update()  # after an overflow, a smaller scale
            step += 1
            print(f"\rstep {step}, loss {loss.item():.3f}", end="", flush=True)

        val_loss = validation_loss(model, in_split(documents, "val"), labels, approach)
        print(f"\repoch {epoch + 1}: validation loss {val_loss:.4f}", flush=True)
        if val_loss < best_loss:
            best_loss, best_weights = val_loss, deepcopy(model.state_dict())
    model.load_state_dict(best_weights)


def validation_loss(model: Bert, documents: list[Document], labels: list[str], approach: str) -> float:
    """Against the approach's own targets: the baseline never sees the minority's votes."""
    losses = []
    for document in documents:
        probabilities, _ = predict(model, document)
        losses += [-math.log(probabilities[labels.index(target)]) for target in targets(document, approach)]
    return float(np.mean(losses))


def in_split(documents: list[Document], split: str) -> list[Document]:
    return [document for document in documents if document.split == split]


# 5. Chunks -> one prediction -> a row of the paper's Table 1


@torch.no_grad()
def predict(model: Bert, document: Document) -> tuple[np.ndarray, float]:
    """The (K,) probabilities and the model's confidence: means over the chunks, where a longer one counts for more."""
    model.eval()
    by_chunk = model(*padded(document.inputs)).softmax(1).cpu().numpy()  # (chunks, K)
    # A token's sequence id is 0 in the first text of a pair, 1 in the second, and None for [CLS] and [SEP].
    from_the_text = 1 if document.query else 0
    lengths = [chunk.sequence_ids.count(from_the_text) for chunk in document.inputs]
    return np.average(by_chunk, axis=0, weights=lengths), float(np.average(by_chunk.max(1), weights=lengths))


def scores(model: Bert, documents: list[Document], labels: list[str]) -> dict[str, float]:
    """Every approach is scored against the majority. A tied document has none, and counts for the confidence alone."""
    predicted, gold, confidences = [], [], []
    for document in documents:
        probabilities, confidence = predict(model, document)
        confidences.append(confidence)
        winner = majority(document.votes)
        if winner is not None:
            predicted.append(labels[probabilities.argmax()])
            gold.append(winner)

    right = Counter(label for label, truth in zip(predicted, gold, strict=True) if label == truth)
    precision, recall, f1 = [], [], []
    for label in set(gold):  # each label counts the same, however rare: a macro average
        precision.append(right[label] / max(predicted.count(label), 1))
        recall.append(right[label] / gold.count(label))
        f1.append(2 * right[label] / (predicted.count(label) + gold.count(label)))  # which is 2 P R / (P + R)
    return {
        "Acc.": 100 * right.total() / len(gold),
        "Prec.": 100 * float(np.mean(precision)),
        "Rec.": 100 * float(np.mean(recall)),
        "F1": 100 * float(np.mean(f1)),
        "Avg. Conf.": float(np.mean(confidences)),
    }


def run(data: str, model_name: str, approach: str, chunk: bool, epochs: int) -> tuple[Bert, dict[str, float]]:
    torch.manual_seed(SEED)
    documents = read_documents(data)
    labels = sorted({vote for document in documents for vote in document.votes})

    tokenizer = Tokenizer.from_file(fetch(model_name, "tokenizer.json"))
    tokenizer.no_padding()  # some files ask for both of these, at a length of their own
    tokenizer.no_truncation()
    for document in documents:
        document.inputs = inputs_of(document, tokenizer, chunk)

    model = load_bert(model_name, len(labels))
    train(model, documents, labels, approach, epochs)
    return model, scores(model, in_split(documents, "test"), labels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Multi-perspective stance detection, in one file.")
    parser.add_argument("--data", required=True, help="JSON Lines with a query, a text and votes")
    parser.add_argument("--model", default="google-bert/bert-base-uncased", help="a BERT on the hub, or its folder")
    parser.add_argument("--approach", choices=("baseline", "multi"), default="multi")
    parser.add_argument("--chunk", action="store_true", help="read a long text in chunks instead of cutting it")
    parser.add_argument("--epochs", type=int, default=4)
    flags = parser.parse_args()

    _, row = run(flags.data, flags.model, flags.approach, flags.chunk, flags.epochs)
    name = Path(flags.model).name
    print(f"\n{'Approach':10}{'Model':{len(name) + 2}}{'Chunking':10}" + "".join(f"{column:>12}" for column in row))
    print(
        f"{flags.approach:10}{name}  {'yes' if flags.chunk else 'no':10}" + "".join(f"{x:12.2f}" for x in row.values())
    )
