import random

import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from evenfeed.tasks.audio.caption_scores import caption_scores


@pytest.mark.parametrize("seed", range(6))
def test_scores_equal_those_of_the_coco_caption_tools(seed):
    draw = random.Random(seed)
    vocabulary = ["a", "dog", "barks", "rain", "falls", "loudly", "and"][: 3 + seed // 3]

    def caption(longest):
        return " ".join(draw.choices(vocabulary, k=draw.randint(1, longest)))

    predictions = ["", *(caption(6 if seed % 2 else 18) for _ in range(79))]
    references = [[caption(14) for _ in range(draw.randint(1, 5))] for _ in predictions]
    theirs = dict(enumerate(references)), {at: [text] for at, text in enumerate(predictions)}
    bleu = Bleu(4).compute_score(*theirs, verbose=0)[0]
    scores = caption_scores(predictions, references)
    assert scores["bleu_4"] > 0
    assert scores["cider_d"] == pytest.approx(Cider().compute_score(*theirs)[0])
    assert scores["rouge_l"] == pytest.approx(Rouge().compute_score(*theirs)[0])
    assert (scores["bleu_1"], scores["bleu_4"]) == pytest.approx((bleu[0], bleu[3]))
    assert caption_scores(predictions[::-1], references[::-1]) == scores


def test_an_exact_match_is_any_reference_without_case_or_punctuation():
    references = [["rain", "A dog barks."], ["a dog barks twice"], ["🐕"], ["it's loud"]]
    scores = caption_scores(["a dog, barks", "a dog barks", "🐈", "It\u2019s loud!"], references)
    assert scores["exact_match"] == 0.5


def test_empty_predictions_score_zero():
    assert set(caption_scores(["", ""], [["a b"], ["c"]]).values()) == {0}
