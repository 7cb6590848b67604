import json
import shutil
import socket
import subprocess
from itertools import accumulate

import pytest
import stanza
import torch
from stanza.models.tokenization import utils

from stance import InputError
from stance.paper import downloads
from stance.paper.sentences import Splitter
from tests.helpers import read_jsonl, snapshot


def split(splitter, text):
    return [text[start:end] for start, end in splitter.sentences([text])[0]]


@pytest.fixture(scope="module")
def real_stanza(shared):
    splitter = Splitter("stanza", "en")
    splitter.prepare()
    return splitter


@pytest.mark.parametrize("name, least", [("rules", 0.99), ("stanza", 0.985)])
def test_boundary_f1_on_pud(shared, name, least):
    passages = [row["sentences"] for row in read_jsonl(shared / "data/sentences/pud.jsonl")]
    spans = Splitter(name, "en").sentences([" ".join(passage) for passage in passages])
    gold = {(i, end - 1) for i, passage in enumerate(passages) for end in accumulate(len(s) + 1 for s in passage[:-1])}
    found = {(i, end) for i, passage in enumerate(spans) for _, end in passage[:-1]}  # the last end is no decision
    f1 = 2 * len(gold & found) / (len(gold) + len(found))
    print(f"{name}: boundary F1 {f1:.4f}")
    assert f1 >= least


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Okafor met J. R. Lindqvist at 3.30 p.m. on Friday.", "It rained."],
        ["She moved to the U.S.", "The U.S. Senate did not mind."],
        ['"Why?" he asked.', '"Because."', "(Nobody laughed.)", "Then he left!"],
        ["See fig. 3, e.g. Table 2.", "Wait... what?"],
        ["今天下雨。", "明天晴。"],
    ],
)
def test_rules(expected):
    assert split(Splitter("rules", "en"), " ".join(expected)) == expected


def test_a_blank_line_ends_a_title():
    assert split(Splitter("rules", "en"), "A title\n\nthe text\ngoes on") == ["A title", "the text\ngoes on"]


def test_stanza_on_disk_opens_no_socket_and_leaves_the_random_state(shared, no_network):
    before, splitter = torch.get_rng_state(), Splitter("auto", "en")
    assert split(splitter, "It rained all day. We stayed at home.") == ["It rained all day.", "We stayed at home."]
    assert splitter.name == "stanza" and torch.equal(torch.get_rng_state(), before)


def test_stanza_gets_bounded_input_and_loses_no_text(real_stanza, monkeypatch):
    real, seen = utils.output_predictions, []
    monkeypatch.setattr(utils, "output_predictions", lambda *a, **k: seen.append(k["orig_text"]) or real(*a, **k))
    texts = ["Look at " + "a" * 40_000 + " now. It is long.", "\u0085\x00 odd\u2028\u200b \x9f", "It rained. " * 2500]
    texts.append("Blank." + "\n" * 45_000 + "After.")
    for text, spans in zip(texts, real_stanza.sentences(texts), strict=True):
        assert "".join("".join(text[start:end].split()) for start, end in spans) == "".join(text.split())
    assert max(len(word) for text in seen for word in text.split()) <= 300
    assert max(map(len, seen)) <= 20_000


def test_our_short_cut_into_stanza_equals_its_own_pipeline(shared, real_stanza):
    texts = [row["text"] for row in read_jsonl(shared / "data/narrative-economy.jsonl")[:20]]
    plain = [
        [(s.tokens[0].start_char, s.tokens[-1].end_char) for s in real_stanza.pipeline(t).sentences] for t in texts
    ]
    assert real_stanza.sentences(texts) == plain


def test_a_package_with_the_mwt_processor_works_too(shared, tmp_path, monkeypatch, no_network):
    from stanza.models.mwt.trainer import Trainer
    from stanza.models.mwt.vocab import Vocab
    from stanza.models.tokenization.trainer import Trainer as TokenizerTrainer

    shutil.copytree(shared / "stanza/en/tokenize", tmp_path / "en/tokenize", copy_function=shutil.copyfile)
    resources = json.loads((shared / "stanza/resources.json").read_text())
    resources["en"]["mwt"] = {"ewt": {}}
    resources["en"]["packages"]["default"]["mwt"] = "ewt"
    (tmp_path / "resources.json").write_text(json.dumps(resources))
    (tmp_path / "en/mwt").mkdir()
    Trainer({"dict_only": True, "batch_size": 8}, Vocab([["a", "a"]], "en")).save(str(tmp_path / "en/mwt/ewt.pt"))
    predict = TokenizerTrainer.predict
    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(tmp_path))

    def marking(self, inputs):  # every token is marked as several words: classes 1 and 2 become 3 and 4
        return torch.eye(5).numpy()[[0, 3, 4, 3, 4]][predict(self, inputs).argmax(2)]

    monkeypatch.setattr(TokenizerTrainer, "predict", marking)
    splitter = Splitter("stanza", "en")
    assert split(splitter, "We don't know. They can't say.") == ["We don't know.", "They can't say."]
    assert "mwt" in splitter.pipeline.processors


def test_a_stalled_download_ends_in_rules_or_an_error(tmp_path, monkeypatch, warned):
    def missing(language, **_):
        raise FileNotFoundError(language)

    real = subprocess.run
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stall = f"import socket; socket.create_connection({silent.getsockname()}).recv(1)"
        monkeypatch.setattr(subprocess, "run", lambda command, **options: real([*command[:2], stall], **options))
        monkeypatch.setattr(stanza, "Pipeline", missing)
        monkeypatch.setattr(downloads, "STANZA_SECONDS", 0.3)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        automatic = Splitter("auto", "it")
        assert split(automatic, "Piove. Resto qui.") == ["Piove.", "Resto qui."] and automatic.name == "rules"
        assert "built-in rules" in warned()
        with pytest.raises(InputError, match="language 'it'.*stalled.*--splitter rules"):
            Splitter("stanza", "it").prepare()


def test_no_pipeline_is_built_when_no_text_needs_one():
    splitter = Splitter("stanza", "no-such-language")
    assert splitter.sentences([]) == [] and splitter.pipeline is None


@pytest.mark.parametrize("model_is_there", [True, False])
def test_a_download_keeps_the_users_other_languages_or_shows_stanzas_reason(
    shared, tmp_path, monkeypatch, serve, model_is_there
):
    listing = json.loads((shared / "stanza/resources.json").read_text())
    weights = (shared / "stanza/en/tokenize/ewt.pt").read_bytes()
    shutil.copytree(shared / "stanza/en", tmp_path / "en", copy_function=shutil.copyfile)
    (tmp_path / "resources.json").write_text(json.dumps(listing))

    def answer(path):
        if "resources_" in path:
            return 200, {}, json.dumps({"it": listing["en"], "url": address + "/{lang}/{filename}"}).encode()
        return (200, {}, weights) if model_is_there else (404, {}, b"")

    address = serve(answer)
    monkeypatch.setenv("STANZA_RESOURCES_URL", address)
    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    if model_is_there:
        assert len(split(Splitter("stanza", "it"), "It rained all day. We stayed at home.")) == 2
    else:
        before = snapshot(tmp_path)
        with pytest.raises(InputError, match="the download failed: .*(404|md5)"):
            Splitter("stanza", "it").prepare()
        assert snapshot(tmp_path) == before
    assert len(split(Splitter("stanza", "en"), "It rained all day. We stayed at home.")) == 2
