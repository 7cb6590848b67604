import pytest
from torch.testing import assert_close

from stance.paper.perspectives import targets, training_examples
from stance.recipes.settings import Settings
from tests.helpers import CUES, FP32, gradient, random_passages, voted

CLEAR, TIED = voted("1", "q", "a", ("pro", "neutral", "pro")), voted("2", "q", "b", ("pro", "against"))


@pytest.mark.parametrize(
    "approach, clear, tied",
    [
        ("baseline", [[0, 0, 1]], []),
        ("multi", [[0, 1, 0], [0, 0, 1], [0, 0, 1]], [[1, 0, 0], [0, 0, 1]]),
        ("soft", [[0, 1, 2]], [[1, 0, 1]]),
        ("disputed", [[0, 0, 1]], [[1, 0, 0], [0, 0, 1]]),
    ],
)
def test_each_approach_makes_its_targets(approach, clear, tied):
    found = [[t.tolist() for t in targets(d, list(CUES), Settings(approach=approach))] for d in (CLEAR, TIED)]
    assert found == [clear, tied]


def test_the_seed_breaks_a_tie_among_the_top_labels():
    chosen = {
        targets(TIED, list(CUES), Settings(approach="baseline", break_ties=True, seed=s))[0].argmax() for s in range(20)
    }
    assert chosen == {0, 2}


def test_soft_has_the_loss_and_gradient_of_multi(still_model):
    passages = random_passages([20, 9, 31])
    soft, multi = (
        training_examples(
            [CLEAR, TIED], {"1": passages[:2], "2": passages[2:]}, list(CUES), Settings(approach=approach)
        )
        for approach in ("soft", "multi")
    )
    assert (len(soft), len(multi)) == (3, 8)
    assert_close(gradient(still_model, soft, FP32), gradient(still_model, multi, FP32), atol=1e-6, rtol=1e-4)
