"""Untrained scores of how well a patient's terms match annotations, or other patients."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from evenfeed.datamodules.patients.annotations import Annotations
from evenfeed.datamodules.patients.identifiers import DISEASE, GENE

Floats = NDArray[np.float32]

# The weight of an ancestor falls by this much for each nat that it is vaguer than the term.
_VAGUENESS_DECAY = 0.2
# The likelihood ratio of a term that a disease does not explain at all. It is higher, by up to
# the second value, for a disease of which little is known.
_UNEXPLAINED, _UNKNOWN = 0.5, 1.5
_PRIOR_TERMS, _PRIOR_DISEASES = 2, 3


class Matcher:
    """Scores patients by ``kind``: diseases, or genes, each of which scores as its best disease.

    Patients are rows of node ids plus one, padded with 0.
    """

    def __init__(self, annotations: Annotations, kind: str = DISEASE) -> None:
        self._annotations, graph = annotations, annotations.graph
        genes = graph.nodes_of(GENE)
        has_terms = np.diff(annotations.frequencies.indptr)[genes] > 0
        self._holders = graph.nodes_of(DISEASE)
        self._gene_holders = None
        if kind == GENE:
            self._holders = np.r_[self._holders, genes[has_terms]]
            links = annotations.gene_diseases + sparse.eye_array(graph.num_nodes)
            self._gene_holders = links.tocsr()[genes][:, self._holders]

    def _as_matrix(self, terms: Tensor) -> Any:
        table = terms.cpu().numpy()
        rows, nodes = table.nonzero()[0], table[table > 0] - 1
        shape = len(table), self._annotations.graph.num_nodes
        return sparse.csr_array((np.ones(len(rows), np.float32), (rows, nodes)), shape)

    def implied(self, terms: Tensor) -> Any:
        """Return patients by their terms and all ancestors, sparse."""
        return (self._as_matrix(terms) @ self._annotations.ancestors).minimum(1).sorted_indices()

    @cached_property
    def _presence(self) -> Any:
        return self._annotations.implied[self._holders].T.tocsr().sign()

    def information(self, terms: Tensor) -> Tensor:
        """Sum the information content of the shared terms and ancestors, like Phrank."""
        return self._by_kind(self.shared_information(self.implied(terms), self._presence), 0)

    def shared_information(self, implied: Any, by_term: Any) -> Floats:
        weighted = implied.copy()
        weighted.data = self._annotations.information[implied.indices]
        return _dense_product(weighted, by_term)

    @cached_property
    def _sizes(self) -> Floats:
        """The number of terms that a patient is expected to have."""
        return self._annotations.frequencies[self._holders].sum(1)

    @cached_property
    def _ratios(self) -> Any:
        """Terms by holders: how much likelier than usual the term is there."""
        annotations = self._annotations
        # A disease with many annotations explains each of them less well.
        sizes = self._sizes + _PRIOR_TERMS
        shares = sparse.diags_array(sizes**-0.5) @ annotations.implied[self._holders]
        prior = _PRIOR_DISEASES * shares.data.mean() if shares.nnz else 1
        usual = (shares.sum(0) + prior) / max(len(self._holders), 1)
        return (shares @ sparse.diags_array(1 / usual)).T.tocsr().astype(np.float32)

    def likelihood(self, terms: Tensor) -> Tensor:
        """Average, over a patient's terms, the log likelihood ratio of each or its ancestors."""
        patients, information = self._as_matrix(terms), self._annotations.information
        distinct = np.unique(patients.indices)
        mixture = self._annotations.ancestors[distinct]
        rows = np.repeat(np.arange(len(distinct)), np.diff(mixture.indptr))
        vagueness = information[distinct][rows] - information[mixture.indices]
        weights = np.exp(-_VAGUENESS_DECAY * vagueness)
        mixture.data = (weights / np.bincount(rows, weights)[rows]).astype(np.float32)
        ratios = _dense_product(mixture, self._ratios)
        ratios += _UNEXPLAINED + _UNKNOWN / (1 + self._sizes)
        totals = patients[:, distinct] @ np.log(ratios, out=ratios)
        return self._by_kind(totals / patients.sum(1)[:, None], np.log(_UNEXPLAINED))

    def _by_kind(self, scores: Floats, lowest: float) -> Tensor:
        if (links := self._gene_holders) is not None:
            scores = _best_of(scores, links.indptr, links.indices, float(lowest))
        return torch.from_numpy(scores)


def _dense_product(left: Any, right: Any) -> Floats:
    """scipy would build the nearly full product as a sparse matrix first."""
    product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    _add_product(
        product, left.indptr, left.indices, left.data, right.indptr, right.indices, right.data
    )
    return product


@njit(cache=True)
def _add_product(
    product: Floats,
    starts: Any,
    inner: Any,
    weights: Floats,
    offsets: Any,
    columns: Any,
    values: Floats,
) -> None:
    for row in range(len(product)):
        sums = product[row]
        for entry in range(starts[row], starts[row + 1]):
            first, last = offsets[inner[entry]], offsets[inner[entry] + 1]
            for slot in range(np.uint64(first), np.uint64(last)):
                sums[np.uint64(columns[slot])] += weights[entry] * values[slot]


@njit(cache=True)
def _best_of(scores: Floats, offsets: Any, members: Any, lowest: float) -> Floats:
    best = np.full((len(scores), len(offsets) - 1), lowest, np.float32)
    for row in range(len(scores)):
        for group in range(len(offsets) - 1):
            for member in members[offsets[group] : offsets[group + 1]]:
                best[row, group] = max(best[row, group], scores[row, member])
    return best
