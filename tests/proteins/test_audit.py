import random

import numpy as np
import pytest
from Bio.Align import PairwiseAligner

from evenfeed.datamodules import SequenceRegressionDataModule
from evenfeed.datamodules.proteins.similarity import is_near
from tests.proteins.own_files import LETTERS, proteins, write_rows


def edited(text, edits, draw, letters=LETTERS):
    text = list(text)
    for _ in range(edits):
        at = draw.randrange(len(text))
        text[at : at + draw.randint(0, 1)] = draw.choices(letters, k=draw.randint(0, 1))
    return "".join(text)


def audited(folder, **splits):
    files = {
        role: write_rows(folder, f"{role}.csv", [("seq", "y"), *((text, 1) for text in texts)])
        for role, texts in splits.items()
    }
    found = SequenceRegressionDataModule(**files).overlaps(thorough=True)
    return {(o.kind.split()[0], o.split, o.other): o for o in found}


def test_the_bound_on_edits_agrees_with_an_aligner():
    draw = random.Random(0)
    aligner = PairwiseAligner(match_score=0, mismatch_score=-1, gap_score=-1)
    outcomes = []
    for _ in range(3000):
        letters = draw.choice(["AC", LETTERS])
        first = "".join(draw.choices(letters, k=draw.randint(16, 90)))
        second = edited(first, draw.randint(0, 15), draw, letters)
        expected = -aligner.score(first, second) <= max(len(first), len(second)) // 10
        assert is_near(*(np.frombuffer(t.encode(), np.uint8) for t in (first, second))) == expected
        outcomes.append(expected)
    assert 0.2 < np.mean(outcomes) < 0.8


@pytest.mark.parametrize("length", [12, 20, 45, 70, 300])
def test_near_equal_sequences_are_found_and_others_are_not(tmp_path, length):
    draw, train = random.Random(1), proteins(3000, length)
    near = [edited(text, length // 10, draw) for text in train[:400]]
    near = [text for text, old in zip(near, train, strict=False) if text != old]
    halves = [
        a[: length // 2] + b[length // 2 :]
        for a, b in zip(train, proteins(200, length, 2), strict=False)
    ]
    found = audited(tmp_path, train=train, val=near, test=halves)
    assert found["near-equal", "val", "train"].count >= 0.97 * len(near)
    assert found["near-equal", "test/test", "train"].count == 0
    assert found["equal", "val", "train"].count == 0


def test_equal_sequences_are_counted_as_sets_count_them(tmp_path, monkeypatch):
    monkeypatch.setattr("evenfeed.datamodules.proteins.audit._CHUNK_RECORDS", 64)
    train, test = proteins(500, 2), proteins(300, 2, seed=1)
    found = audited(tmp_path, train=train, test=test)
    across = found["equal", "test/test", "train"]
    assert (across.count, across.total) == (sum(text in train for text in test), 300)
    assert len(across.examples) == 10
    assert all(train.index(test[int(a)]) == int(b) for a, b in across.examples)
    assert found["equal", "train", "train"].count == 500 - len(set(train))
