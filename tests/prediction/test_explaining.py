import json

import numpy as np
import pytest

import stance
from stance.prediction import predictor
from stance.reports.blocks import as_text
from stance.reports.predictions import explanation_blocks

TEXT = "The toll is good.  We plan the school.\nThe town is very bad. The bridge is maybe the plan. " * 3


@pytest.mark.parametrize("text", [TEXT[:61], TEXT, "Good."], ids=["whole", "cut", "one sentence"])
def test_in_one_input_an_effect_is_the_fall_without_that_sentence(checkpoint, text):
    model = stance.load(checkpoint, chunk=False)
    found, prediction = model.explain("plan 1?", text), model.predict("plan 1?", text)
    assert (found["label"], found["probabilities"]) == (prediction.label, prediction.probabilities)
    assert "".join(text[s["start"] : s["end"]] for s in found["sentences"]).count(".") == text.count(".")
    for sentence in found["sentences"]:
        rest = text[: sentence["start"]] + text[sentence["end"] :] or "\u200b"  # which has no token
        fall = prediction.probabilities[found["label"]] - model.predict("plan 1?", rest).probabilities[found["label"]]
        assert sentence["effect"] == pytest.approx(fall, abs=1e-6)


def test_in_chunks_only_a_sentences_own_are_read_again_and_all_at_once(checkpoint, monkeypatch):
    model, real, calls = stance.load(checkpoint), predictor.read_documents, []
    chunks = model.predict("plan 1?", TEXT).chunks
    monkeypatch.setattr(predictor, "read_documents", lambda *a: calls.append(len(a[1])) or real(*a))
    found = model.explain("plan 1?", TEXT)
    assert len(chunks) > 2 and calls == [1, 12] and len(found["sentences"]) == 12

    first, label = found["sentences"][0], found["label"]
    [shorter] = model.predict("plan 1?", TEXT[first["end"] : chunks[0].end]).chunks
    left = [shorter, *chunks[1:]]
    without = np.average([chunk.probabilities[label] for chunk in left], weights=[chunk.tokens for chunk in left])
    assert first["effect"] == pytest.approx(found["probabilities"][label] - without, abs=1e-6)


def test_the_command_prints_the_functions_result_and_keeps_text_as_text(checkpoint, run, refused, tmp_path):
    text = "The toll is <script>good</script>. We \x1b[2J plan."
    (tmp_path / "a.txt").write_text(text)
    command = ["explain", checkpoint, tmp_path / "a.txt", "--query", "plan 1?"]
    found = json.loads(run(*command, "--json", "--report", tmp_path / "r.html").out)
    assert found == stance.load(checkpoint).explain("plan 1?", text)
    assert "&lt;script&gt;" in (tmp_path / "r.html").read_text(encoding="utf-8")
    shown = run(*command).out
    assert f"{100 * found['sentences'][0]['effect']:<+z6.1f}  The toll" in shown and "\x1b" not in shown
    coloured = as_text(explanation_blocks(text, found), in_colour=True)
    assert coloured.count("\x1b[30;48;2;") == 2 and "\x1b[2J" not in coloured
    assert "--query" in refused(*command[:3])
