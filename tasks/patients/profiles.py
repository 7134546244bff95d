"""Starting embeddings, from the phenotypes that go with each node."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from evenfeed.datamodules.patients.annotations import Annotations
from evenfeed.datamodules.patients.identifiers import PHENOTYPE

_POWER_ITERATIONS, _SPREADING_ROUNDS = 3, 3


def _unit_rows(rows: NDArray[Any]) -> NDArray[Any]:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)


def profile_embeddings(annotations: Annotations, edge_index: Any, width: int) -> torch.Tensor:
    """Return unit vectors by latent semantic analysis of diseases as documents of terms.

    Nodes without terms take the mean of their neighbours, and a random vector if that fails.
    """
    graph, rng = annotations.graph, np.random.default_rng(0)
    weights = sparse.diags_array(annotations.information)
    documents = annotations.implied.sqrt() @ weights
    norms = np.sqrt(documents.power(2).sum(1))
    documents = (sparse.diags_array(1 / np.maximum(norms, 1e-9)) @ documents).tocsr()
    holders, used = np.flatnonzero(norms), np.unique(documents.indices)
    vectors = np.zeros((graph.num_nodes, width), np.float32)
    if len(holders):
        documents = documents[holders][:, used]
        basis = rng.standard_normal((len(used), width), np.float32)
        for _ in range(_POWER_ITERATIONS):
            basis = documents.T @ np.linalg.qr(documents @ basis)[0]
        basis = np.linalg.svd(basis, full_matrices=False)[0]
        terms = graph.nodes_of(PHENOTYPE)
        vectors[terms, : basis.shape[1]] = (annotations.ancestors @ weights)[terms][:, used] @ basis
        vectors[holders, : basis.shape[1]] = documents @ basis
    ones = np.ones(edge_index.shape[1], np.float32)
    neighbours = sparse.csr_array((ones, tuple(edge_index[::-1])), (graph.num_nodes,) * 2)
    for _ in range(_SPREADING_ROUNDS):
        missing = np.flatnonzero(~vectors.any(1))
        vectors[missing] = neighbours[missing] @ _unit_rows(vectors)
    missing = np.flatnonzero(~vectors.any(1))
    vectors[missing] = rng.standard_normal((len(missing), width), np.float32)
    return torch.from_numpy(_unit_rows(vectors))
