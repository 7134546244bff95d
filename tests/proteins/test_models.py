"""Encoders, windows and metrics."""

import math

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from evenfeed import tasks
from evenfeed.datamodules import TrrosettaDataModule
from evenfeed.tasks.proteins.contact_maps import top_precisions
from evenfeed.tasks.proteins.pooling import PoolingHead
from evenfeed.tasks.proteins.substitutions import Substitutions
from evenfeed.tasks.proteins.windows import in_windows

ENCODERS = ["cnn", "transformer", "lstm"]
SCHEMA = {
    "vocab_size": 30,
    "pad_token": 0,
    "mask_token": 1,
    "classes": ["a", "b", "c"],
    "label_mean": 10.0,
    "label_std": 2.0,
    "consensus": [5] * 20,
}
CLOSE = {"atol": 1e-4, "rtol": 0}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def batch_of(*lengths):
    rows = [torch.tensor([2, *torch.randint(5, 30, (length,)), 3]) for length in lengths]
    ids = pad_sequence(rows, batch_first=True)
    return {"input_ids": ids, "input_mask": (ids > 0).long()}


def build(name, max_length=None, **options):
    schema = {**SCHEMA, "max_length": max_length}
    return getattr(tasks, name)(schema=schema, width=16, depth=2, **options).eval()


@pytest.mark.parametrize("max_length", [None, 8])
@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(
    "name", ["ResidueClassification", "SequenceRegression", "LanguageModeling", "ContactPrediction"]
)
@torch.no_grad()
def test_outputs_do_not_depend_on_padding(name, encoder, max_length):
    task, batch = build(name, max_length, encoder=encoder, kernel_size=4), batch_of(7, 30, 12)
    for row, tokens in ((0, 9), (2, 14)):
        alone = task({key: value[[row], :tokens] for key, value in batch.items()})[0]
        assert_close(task(batch)[row][tuple(map(slice, alone.shape))], alone, **CLOSE)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("max_length", [None, 6])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_the_causal_model_does_not_see_the_future(encoder, max_length, training):
    task, batch = build("LanguageModeling", max_length, encoder=encoder), batch_of(20)
    with torch.set_grad_enabled(training):
        before = task.train(training)(batch)[0]
        for at in range(1, 22):
            ids = batch["input_ids"].clone()
            ids[0, at:] = 4
            after = task({**batch, "input_ids": ids})[0]
            assert_close(after[:at], before[:at], atol=1e-6, rtol=0)
            assert not torch.allclose(after[at], before[at])


def test_the_causal_model_is_scored_on_the_next_token(monkeypatch):
    task, batch = build("LanguageModeling"), batch_of(5, 9)
    batch["targets"] = batch["input_ids"].masked_fill(batch["input_mask"] == 0, -1)
    oracle = 50.0 * torch.nn.functional.one_hot(batch["input_ids"].roll(-1, 1), 30)
    monkeypatch.setattr(task, "forward", lambda _: oracle)
    assert task.measure(batch)["tokens"].tolist() == [6, 10]
    assert task.score(task.measure(batch)) == {"perplexity": 1, "accuracy": 1, "loss": 0}


def test_a_masked_model_scores_each_residue_while_it_is_hidden(monkeypatch):
    task, batch = build("MaskedLanguageModeling"), batch_of(3, 20)
    # It copies what it sees, so it is at chance on a hidden residue and certain on any other.
    copier = torch.eye(30).index_fill(0, torch.tensor(1), 0) * 50
    monkeypatch.setattr(task, "forward", lambda seen: copier[seen["input_ids"]])
    rows = task.predict_rows({**batch, "record_index": torch.arange(2)})
    assert [row["prediction"] / -math.log(30) for row in rows] == pytest.approx([3, 20])


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("size", [1, 2, 5, 8])
def test_windows_return_every_token_in_its_place(size, causal):
    def echo(ids, mask):
        assert ids.shape[1] <= size + 2
        assert (ids[:, 0] == 2).all()
        assert (ids.gather(1, mask.sum(1, keepdim=True) - 1) == 3).all()
        return ids[..., None]

    batch = batch_of(*range(1, 30))
    echoed = in_windows(echo, *batch.values(), size=size, pad=0, causal=causal)
    assert_close(echoed[..., 0], batch["input_ids"])


def test_pooling_has_the_values_and_gradients_of_a_plain_maximum():
    head, hidden = PoolingHead(4, 2, size=6, dropout=0), torch.randn(3, 9, 4, requires_grad=True)
    plain = head.output(head.mix(torch.cat([hidden.mean(1), head.detectors(hidden).amax(1)], -1)))
    pooled = head(hidden, torch.ones(3, 9))
    assert_close(pooled, plain)
    inputs = [hidden, head.detectors.weight]
    assert_close(*(torch.autograd.grad(output.sum(), inputs) for output in (pooled, plain)))


def test_substitutions_add_up_and_leave_out_padding():
    layer = Substitutions([5, 6, 7], tokens=9, size=2)
    torch.nn.init.normal_(layer.changes)
    ids = torch.tensor([[2, 5, 6, 7, 3], [2, 8, 6, 8, 3], [2, 5, 3, 0, 0]])
    expected = [torch.zeros(2), layer.changes[0, 8] + layer.changes[2, 8], layer.changes[1, 3]]
    assert_close(layer(ids, ids > 0), torch.stack(expected))


def test_contact_precision_is_reported_for_each_separation():
    scores, contacts = torch.zeros(30, 30), torch.zeros(30, 30, dtype=torch.int64)
    for i in range(6):
        scores[i, i + 7], contacts[i, i + 7], scores[i, i + 15] = 0.9, 1, 0.8
    scores[0, 29], contacts[0, 29] = 1, -1
    scores, contacts = scores + scores.T, contacts + contacts.T
    assert top_precisions(scores, contacts).tolist() == [1, 0, 0]
    assert top_precisions(scores[:20, :20], contacts[:20, :20])[2].isnan()


def test_a_class_that_training_lacked_counts_as_wrong(monkeypatch):
    logits = torch.eye(3)[[0, 1, 2, 0]]
    task = build("SequenceClassification")
    monkeypatch.setattr(task, "forward", lambda _: logits)
    scores = task.score(task.measure({"targets": torch.tensor([0, 1, -1, 7])}))
    assert scores["accuracy"] == 0.5
    assert scores["macro_f1"] == pytest.approx((2 / 3 + 1 + 0 + 0) / 4)
    task = build("ResidueClassification")
    monkeypatch.setattr(task, "forward", lambda _: logits[None])
    scores = task.score(task.measure({"targets": torch.tensor([[0, 1, -1, 7]])}))
    assert scores == pytest.approx({"accuracy": 2 / 3, "loss": math.log(1 + 2 / math.e)})


def test_spearman_is_of_ranks_with_ties_shared():
    task = build("SequenceRegression")
    measured = {
        "predicted": torch.tensor([1.0, 2, 3, 99]),
        "measured": torch.tensor([1.0, 1, 2, 3]),
    }
    assert task.score(measured)["spearman"] == pytest.approx(math.sqrt(0.9))
    assert math.isnan(task.score({**measured, "predicted": torch.ones(4)})["spearman"])


def test_trrosetta_gives_the_same_from_one_hots_and_from_features():
    task = tasks.TRRosetta(schema={}, width=8, depth=2)
    one_hot, features = (
        next(iter(TrrosettaDataModule(batch_size=2, featurize=flag).val_dataloader()))
        for flag in (False, True)
    )
    assert_close(task(one_hot), task(features))
    assert [logits.shape[-1] for logits in task(features).values()] == [38, 26, 26, 14]
