"""torch-sparse as the oracle of our kernels, and as a back end. Run with ``make test-sparse``."""

import numpy as np
import pytest
import torch
from scipy.stats import chi2_contingency
from torch_geometric.nn import GATv2Conv
from torch_sparse import SparseTensor

from evenfeed.samplers import NeighborSampler
from tests.patients import test_patient_sampler as patients
from tests.patients.graphs import both_ways, global_pairs, random_edges

BACKENDS = ["numba", "torch_sparse"]


def transposed(edges, num_nodes):
    ids = torch.arange(edges.shape[1])
    return SparseTensor(row=edges[1], col=edges[0], value=ids, sparse_sizes=(num_nodes,) * 2)


def triples(*rows):
    return sorted(torch.stack(rows).T.tolist())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(10))
def test_all_neighbours_give_the_subgraphs_of_sample_adj(seed, backend):
    rng = np.random.default_rng(seed)
    edges = random_edges(rng, 60, 80)
    options = {"do_filter_edges": False, "backend": backend, "batch_size": 7}
    for batch in NeighborSampler("train", edges, edges, [-1] * 3, num_nodes=60, **options):
        n_id = batch.n_id[: batch.batch_size]
        for edge_index, e_id, size in reversed(batch.adjs):
            block, n_id = transposed(edges, 60).sample_adj(n_id, -1)
            assert triples(edge_index[1], edge_index[0], e_id) == triples(*block.coo())
            assert size == block.sparse_sizes()[::-1]
        assert batch.n_id.equal(n_id)


def test_both_back_ends_draw_positives_from_one_distribution():
    # Neighbours are not compared: sample_adj of torch-sparse 0.6.18 does not draw them uniformly.
    star, tables = both_ways(*((0, leaf) for leaf in range(1, 6))), []
    for backend in BACKENDS:
        options = {"backend": backend, "batch_size": 2000}
        (batch,) = NeighborSampler("train", star, star, [1], [0] * 2000, **options)
        tables.append(batch.n_id[batch.pos_edge_index[1]].bincount(minlength=6)[1:].tolist())
    assert chi2_contingency(tables).pvalue > 0.001


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(10))
def test_a_sparse_tensor_comes_out_without_the_target_edges(seed, backend):
    rng = np.random.default_rng(seed)
    edges = random_edges(rng, 15, 50)
    matrix, listed = transposed(edges, 17), global_pairs(torch.arange(15), edges)
    sources = rng.integers(17, size=12)
    options = {"backend": backend, "batch_size": 12}
    (batch,) = NeighborSampler("train", matrix, matrix, [3, -1], sources, **options)
    positives = global_pairs(batch.n_id, batch.pos_edge_index[:, batch.pos_mask])
    assert positives
    values = torch.randn(17, 4)[batch.n_id]
    for adj_t, e_id, size in batch.to("cpu").adjs:
        targets, senders, ids = adj_t.coo()
        pairs = global_pairs(batch.n_id, torch.stack([senders, targets]))
        assert pairs == [listed[edge] for edge in ids]
        assert ids.equal(matrix.storage.value()[e_id])
        assert not any(pair in positives or pair[::-1] in positives for pair in pairs)
        values = GATv2Conv(4, 4, add_self_loops=False)((values, values[: size[1]]), adj_t)
    assert values.shape == (24, 4)


def test_the_back_end_is_seeded_and_leaves_the_global_generator_alone():
    def drawn(**options):
        loader = patients.sampler(backend="torch_sparse", batch_size=2, **options)
        return [batch.adjs[0].e_id.tolist() for batch in loader]

    state = torch.get_rng_state()
    assert drawn() == drawn(num_workers=2) != drawn(seed=1)
    assert torch.get_rng_state().equal(state)
