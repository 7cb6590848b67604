"""Time and peak memory of whole commands at one size and at ten times that size."""

import json
import random
import tempfile
from pathlib import Path

from benchmarks.common import Finished, parser_with_data, run_python


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--model", default="minilm")
    parser.add_argument("--only", default="", help="the rows whose title has this in it")
    options = parser.parse_args()
    rows = [json.loads(line) for line in Path(options.data).read_text(encoding="utf-8").split("\n") if line]
    words, chance = " ".join(row["text"] for row in rows).split(), random.Random(0)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def data(documents: int, length: int) -> Path:
            lines = []
            for number in range(documents):
                start = chance.randrange(len(words) - length)
                text = " ".join([str(number), *words[start : start + length - 1]])
                lines.append(json.dumps({"query": "Costs?", "text": text, "votes": chance.choices("ab", k=3)}) + "\n")
            (path := folder / f"{documents}x{length}.jsonl").write_text("".join(lines))
            return path

        def audit(documents: int) -> Finished:
            return run_python("-m", "stance", "audit", data(documents, 50))

        def train(documents: int) -> Finished:
            flags = ["--model", options.model, "--approach", "soft", "--epochs", 1, "--chunk"]
            return run_python("train.py", "--data", data(documents, 50), *flags, "--out", folder / str(documents))

        def predict(length: int) -> Finished:
            (path := folder / "long.jsonl").write_text(
                json.dumps({"query": "Costs?", "text": " ".join(words[:length])})
            )
            return run_python("eval.py", folder / "100", "--data", path, "--splitter", "stanza")

        def label(rows: int) -> Finished:
            if not (folder / "100").exists():
                train(100)
            return run_python("-m", "stance", "label", folder / "100", data(rows, 12), "--out", folder / f"{rows}.csv")

        def audit_people(votes: int) -> Finished:
            with open(path := folder / f"{votes}.csv", "w") as file:
                file.write("text,annotator,label\n")
                for document in range(votes // 10):
                    truth = chance.choice("abc")
                    for person in chance.sample(range(votes // 100), 10):
                        file.write(f"text {document},p{person},{chance.choice(truth * 4 + 'abc')}\n")
            return run_python("-m", "stance", "audit", path)

        for title, command, size in [
            ("audit, votes at 100 an annotator", audit_people, 100_000),
            ("audit, documents of 50 words", audit, 10_000),
            ("train one epoch, documents of 50 words", train, 100),
            ("chunk and predict one document, words", predict, 10_000),
            ("label, rows of 12 words", label, 2_000),
        ]:
            if options.only not in title:
                continue
            small, large = command(size), command(10 * size)
            print(
                f"{title}: {size:,} -> {10 * size:,}: {small.seconds:.1f} -> {large.seconds:.1f} s "
                f"({large.seconds / small.seconds:.1f} times), {small.megabytes:,.0f} -> {large.megabytes:,.0f} MB "
                f"({large.megabytes / small.megabytes:.2f} times)",
                flush=True,
            )


if __name__ == "__main__":
    main()
