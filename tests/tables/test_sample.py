import re

from stance.annotators.ballots import krippendorff_alpha
from stance.paper.documents import vote_counts
from stance.recipes.settings import Settings
from stance.settings import SPLITS
from stance.tables.corpus import load_corpus
from stance.tables.named_sets import LABELS, sentence_bank


def test_the_sample_disagrees_like_people_and_hides_stance_past_the_cut():
    corpus, bank = load_corpus(Settings()), sentence_bank()
    assert corpus.labels == sorted(LABELS) and {len(d.votes) for d in corpus.documents} == {3}
    assert len({d.query for d in corpus.documents}) == 6
    assert 0.3 < krippendorff_alpha(vote_counts(corpus.documents, corpus.labels)) < 0.6

    def sentences(document):
        return re.findall(r"\S.*?\.", re.sub("(?i)" + "|".join(bank["plans"]), "PLAN", document.text))

    background = set(bank["background"])
    stance = {s: {x for d in corpus.documents if d.split == s for x in sentences(d)} - background for s in SPLITS}
    assert len(stance["test"]) == 24 and not stance["test"] & (stance["train"] | stance["val"])
    assert sum(set(sentences(d)[:5]) <= background for d in corpus.documents) > len(corpus.documents) / 2
