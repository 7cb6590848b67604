import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stance import InputError
from stance.paper.chunker import chunk_text
from stance.paper.documents import Document
from stance.paper.downloads import download_model
from stance.paper.passages import Tokenizer, encode_documents
from stance.paper.sentences import Splitter
from stance.recipes.settings import Settings
from tests.helpers import read_jsonl

RULES = Splitter("rules", "en")
PIECES = [
    "Tolls",
    "unbelievably",
    "é",
    "😀",
    "中文。",
    "x" * 40,
    ". ",
    ". The ",
    "; ",
    ": ",
    ", ",
    " ",
    " ",
    "   ",
    "\n",
    "\n\n",
    "\u200b",
    "</s>",
]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=120).map("".join).filter(str.strip)
overlaps = st.sampled_from([0, 0.1, 0.5, 0.95])


def words(text):
    return len(text.split())


def ink(text):
    return "".join(text.split())


def chunked(text, size, overlap=0.0, measure=words):
    return chunk_text(text, RULES.sentences([text])[0], size, overlap, measure)


@pytest.fixture(scope="module")
def tokenizers():
    names = {"bert": "bert", "roberta": "roberta", "minilm": "minilm", "xlm-r": "FacebookAI/xlm-roberta-base"}
    return {key: Tokenizer(download_model(name, files=[["tokenizer.json"]])) for key, name in names.items()}


def test_all_300_reference_cases_equal_chunkipy(shared, tokenizers):
    passages = read_jsonl(shared / "data/sentences/pud.jsonl")
    cases = read_jsonl(shared / "reference/chunkipy.jsonl")
    assert len(cases) == 300
    for case in cases:
        measure = {"chars": len, "words": words, "tokens": tokenizers["bert"].count}[case["unit"]]
        text, spans = "", []
        for sentence in passages[case["document"]]["sentences"]:
            spans.append((len(text), len(text) + len(sentence)))
            text += sentence + " "
        found = [chunk.text for chunk in chunk_text(text.strip(), spans, case["size"], case["overlap"], measure)]
        assert ([text.strip()] if measure(text.strip()) <= case["size"] else found) == case["chunks"], case


@pytest.mark.parametrize("unit", ["chars", "words", "bert", "roberta"])
@given(text=texts, size=st.integers(4, 60), overlap=overlaps)
@example(text="a" + " " * 50 + "b", size=4, overlap=0.5)
def test_no_text_is_lost_and_no_chunk_is_empty_or_over_the_size(tokenizers, unit, text, size, overlap):
    measure = {"chars": len, "words": words}.get(unit) or tokenizers[unit].count
    read_to, rebuilt = 0, ""
    for chunk in chunked(text, size, overlap, measure):
        source = text[chunk.start : chunk.end]
        assert chunk.text and chunk.size == measure(chunk.text) <= size
        assert ink(source) == ink(chunk.text) and source == source.strip()
        assert words(chunk.text) >= words(source)  # no two words are glued together
        assert chunk.end > read_to and (overlap or chunk.start >= read_to)
        rebuilt += text[max(chunk.start, read_to) : chunk.end]
        read_to = chunk.end
    assert ink(rebuilt) == ink(text)


@pytest.mark.parametrize("name", ["bert", "roberta", "xlm-r"])
@given(text=texts, length=st.integers(20, 64), overlap=overlaps)
def test_the_encoded_pair_fits_with_nothing_cut_off(tokenizers, name, text, length, overlap):
    tokenizer, settings = tokenizers[name], Settings(chunk=True, max_length=length, overlap=overlap)
    [passages] = encode_documents([Document("", "Toll the bridges?", text)], tokenizer, RULES, settings).values()
    room = length - len(tokenizer.pair(tokenizer.encode("Toll the bridges?", 99)[0], [])[0])
    pieces = (
        [text] if tokenizer.count(text) <= room else [c.text for c in chunked(text, room, overlap, tokenizer.count)]
    )
    assert [passage.tokens for passage in passages] == list(map(tokenizer.count, pieces))
    assert all(len(passage.ids) <= length for passage in passages)


def test_overlap_repeats_own_sentences_and_gives_way_to_the_size():
    assert [c.text for c in chunked("Aa b. Cc d. Ee f. Gg h.", 4, 0.5)] == ["Aa b. Cc d.", "Cc d. Ee f.", "Ee f. Gg h."]
    assert [c.text for c in chunked("Aa b. Cc d. Ee f g hh.", 4, 0.5)] == ["Aa b. Cc d.", "Ee f g hh."]


def test_a_sentence_split_into_words_is_not_glued_to_the_next():
    assert [chunk.text for chunk in chunked("One two three four. Five.", 3)] == ["One two three", "four. Five."]


def test_a_character_over_the_size_is_an_error(tokenizers):
    with pytest.raises(InputError, match="alone is over"):
        chunked("😀", 1, 0, tokenizers["roberta"].count)


def test_minilm_neither_pads_nor_cuts(tokenizers):
    assert (tokenizers["minilm"].count("hi"), tokenizers["minilm"].count("word " * 600)) == (1, 600)


@pytest.mark.parametrize("name, marks", [("bert", 3), ("roberta", 4), ("xlm-r", 4)])
def test_only_the_templates_special_ids_reach_the_model(tokenizers, name, marks):
    text, tokenizer = "a [SEP] [CLS] </s> <s></s> <pad> [MASK] <mask>", tokenizers[name]
    [[passage]] = encode_documents([Document("", text, text)], tokenizer, RULES, Settings()).values()
    assert sum(id in tokenizer.control - {tokenizer.unknown} for id in passage.ids.tolist()) == marks


def test_a_cut_text_says_where_it_was_cut_and_a_text_that_fits_is_untouched(tokenizers):
    documents = [Document("1", "q", "word " * 30), Document("2", "", " two\n words ")]
    [cut], [whole] = encode_documents(documents, tokenizers["bert"], RULES, Settings(max_length=16)).values()
    assert (len(cut.ids), cut.tokens, cut.end) == (16, 12, 59)
    assert (len(whole.ids), whole.first_segment, whole.start, whole.end) == (4, 4, 0, 12)
