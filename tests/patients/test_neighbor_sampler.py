import pickle
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch
from pytorch_lightning import LightningModule, Trainer
from scipy.stats import chisquare
from torch_geometric.nn import GATv2Conv

from evenfeed.errors import ConfigError
from evenfeed.samplers import NeighborSampler
from tests.patients.graphs import both_ways, global_pairs, random_edges


def drawn(loader):
    return [(batch.n_id.tolist(), [hop.e_id.tolist() for hop in batch.adjs]) for batch in loader]


def test_an_isolated_seed_has_no_edges_and_a_finite_embedding():
    edges = both_ways((0, 1))
    (batch,) = NeighborSampler("train", edges, edges, [5], node_idx=[3], num_nodes=4)
    _, n_id, ((edge_index, _, size),) = batch
    assert set(n_id.tolist()) == {3}
    assert edge_index.shape == (2, 0)
    assert not batch.pos_mask.any()
    values = torch.randn(4, 8)[n_id]
    assert GATv2Conv(8, 4)((values, values[: size[1]]), edge_index).isfinite().all()


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_a_target_that_is_drawn_twice_keeps_no_edge_to_either_source(split):
    edges = both_ways((0, 2), (1, 2))
    (batch,) = NeighborSampler(split, edges, edges, [-1, -1], node_idx=[0, 1], batch_size=2)
    assert batch.n_id.tolist() == [0, 1, 2, 2]
    assert [hop.edge_index.numel() for hop in batch.adjs] == [0, 0]


@pytest.mark.parametrize("seed", range(25))
def test_hops_hold_exactly_the_allowed_number_of_real_visible_edges(seed):
    rng = np.random.default_rng(seed)
    edges, sizes = random_edges(rng, 20, 60), rng.choice([-1, 0, 1, 2, 4], 3).tolist()
    types, hides = torch.from_numpy(rng.integers(2, size=60)).repeat(2), seed % 5 > 0
    listed = global_pairs(torch.arange(20), edges)
    sampler = NeighborSampler(
        *("train", edges, edges, sizes, rng.integers(20, size=16), 20),
        do_filter_edges=hides,
        all_edge_attributes=types,
        batch_size=8,
        seed=seed,
    )
    for batch in sampler:
        positives = global_pairs(batch.n_id, batch.pos_edge_index[:, batch.pos_mask])
        assert all(pair in listed and pair[0] != pair[1] for pair in positives)
        hidden = {*positives, *(pair[::-1] for pair in positives)} if hides else set()
        targets = batch.batch_size
        for size, (edge_index, e_id, shape) in zip(sizes, batch.adjs[::-1], strict=True):
            pairs = global_pairs(batch.n_id, edge_index)
            assert pairs == [listed[edge] for edge in e_id]
            assert not hidden & set(pairs)
            assert shape[1] == targets
            for row, node in enumerate(batch.n_id[:targets].tolist()):
                visible = sum(pair[1] == node and pair not in hidden for pair in listed)
                own = e_id[edge_index[1] == row].tolist()
                assert len(set(own)) == len(own) == (visible if size < 0 else min(size, visible))
            targets = shape[0]
        assert targets == len(batch.n_id)
        negatives = batch.neg_edge_index[:, batch.neg_mask]
        assert all(p not in listed and p[0] != p[1] for p in global_pairs(batch.n_id, negatives))
        lenders = negatives[1] - batch.batch_size // 2
        assert batch.pos_edge_type[negatives[0]].equal(batch.pos_edge_type[lenders])
        assert len(lenders) or batch.pos_mask.sum() < 4


def test_positives_and_neighbour_sets_are_uniform():
    star = both_ways(*((0, leaf) for leaf in range(1, 7)))
    sampler = NeighborSampler("train", star, star, [2], node_idx=[0])
    outcomes = Counter()
    for _ in range(1800):
        (batch,) = sampler
        sources, targets = batch.adjs[0].edge_index
        outcomes[batch.n_id[1].item(), *sorted(batch.n_id[sources[targets == 0]].tolist())] += 1
    leaves = range(1, 7)
    possible = {(p, *pair) for p in leaves for pair in combinations(leaves, 2) if p not in pair}
    assert set(outcomes) == possible
    assert chisquare(list(outcomes.values())).pvalue > 0.001


def test_draws_follow_seed_and_epoch_and_not_workers():
    edges = random_edges(np.random.default_rng(0), 50, 400)

    def sampler(split="train", **options):
        return NeighborSampler(split, edges, edges, [2, 2], batch_size=16, shuffle=True, **options)

    plain, parallel = sampler(), sampler(num_workers=2, persistent_workers=True)
    epochs = [drawn(plain) for _ in range(2)]
    assert epochs[0] != epochs[1]
    assert [drawn(parallel) for _ in range(2)] == epochs
    plain.set_epoch(1)
    assert drawn(plain) == epochs[1]
    assert drawn(sampler(seed=1)) != epochs[0]
    validation = sampler("val")
    assert drawn(validation) == drawn(validation)
    copy = pickle.loads(pickle.dumps(plain.collate_fn))
    assert drawn([copy([1, 2])]) == drawn([plain.collate_fn([1, 2])])


def test_options_of_the_reference():
    edges = both_ways((0, 1), (1, 2))
    mask = torch.tensor([False, True, False, False])
    sampler = NeighborSampler(
        "test", edges, edges, [1], mask, return_e_id=False, transform=lambda *parts: parts
    )
    ((batch_size, n_id, (hop,)),) = sampler
    assert (batch_size, n_id[0], hop.e_id, sampler.num_nodes) == (2, 1, None, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_nodes": 2}, "holds node 2"),
        ({"node_idx": [-1]}, "holds node -1"),
        ({"sizes": []}, "a fan-out for each hop"),
        ({"all_edge_attributes": [0] * 9}, "Select the same edges"),
        ({"edge_index": torch.zeros(3, 2, dtype=torch.long)}, "2 x edges"),
        ({"collate_fn": list}, "transform="),
    ],
)
def test_bad_arguments_are_refused(options, message):
    edges = both_ways((0, 1), (1, 2))
    arguments = {"edge_index": edges, "sample_edge_index": edges, "sizes": [1]} | options
    with pytest.raises(ConfigError, match=message):
        NeighborSampler("train", **arguments)


def test_a_trainer_announces_epochs_and_rebuilds_the_loader():
    class Recorder(LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

        def training_step(self, batch, index):
            self.seen += drawn([batch])
            return self.weight * batch.pos_mask.sum()

        def predict_step(self, batch, index):
            return batch.n_id[: batch.batch_size // 2]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    edges = random_edges(np.random.default_rng(0), 12, 60)
    used, twin = (NeighborSampler("train", edges, edges, [2], batch_size=6) for _ in range(2))
    trainer = Trainer(max_epochs=2, barebones=True, accelerator="cpu")
    drawn(used)
    trainer.fit(model := Recorder(), used)
    assert model.seen == drawn(twin) + drawn(twin)
    assert torch.cat(trainer.predict(model, used)).tolist() == list(range(12))
