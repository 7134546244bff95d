"""Which phenotypes go with which diseases and genes, through the hierarchy of terms."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from evenfeed.datamodules.patients.graph import KnowledgeGraph
from evenfeed.datamodules.patients.identifiers import DISEASE, GENE, PHENOTYPE


class Annotations:
    """Sparse matrices, all nodes by nodes, from the edges in ``visible`` (by default, all)."""

    def __init__(self, graph: KnowledgeGraph, visible: NDArray[np.bool_] | None = None) -> None:
        self.graph = graph
        self._visible = np.ones(len(graph.edge_type), bool) if visible is None else visible

    def _matrix(self, names: tuple[str, ...], target: str, values: Any = 1.0) -> Any:
        graph = self.graph
        is_target = np.zeros(graph.num_nodes, bool)
        is_target[graph.nodes_of(target)] = True
        mask = graph.edges_named(*names) & is_target[graph.edge_index[1]] & self._visible
        weights = np.broadcast_to(values, mask.shape)[mask].astype(np.float32)
        shape = (graph.num_nodes,) * 2
        return sparse.csr_array((weights, tuple(graph.edge_index[:, mask])), shape).minimum(1)

    @cached_property
    def parents(self) -> Any:
        edges = self._matrix(("phenotype_phenotype",), PHENOTYPE)
        # Graphs differ in which way this relation points; a hierarchy has fewer roots than leaves.
        upward = len(np.unique(edges.tocoo().row)) >= len(np.unique(edges.indices))
        return edges if upward else edges.T.tocsr()

    @cached_property
    def ancestors(self) -> Any:
        """Terms by their ancestors, each term among its own."""
        reach = sparse.eye_array(self.graph.num_nodes, dtype=np.float32).tocsr() + self.parents
        while (further := (reach @ reach).minimum(1)).nnz > reach.nnz:
            reach = further
        return reach.minimum(1)

    @cached_property
    def frequencies(self) -> Any:
        """Diseases, and genes that have terms of their own, by their terms."""
        names = ("disease_phenotype_positive", "phenotype_protein")
        return self._matrix(names, PHENOTYPE, self.graph.edge_frequency)

    @cached_property
    def implied(self) -> Any:
        """``frequencies`` with each term's ancestors."""
        return (self.frequencies @ self.ancestors).minimum(1)

    @cached_property
    def gene_diseases(self) -> Any:
        return self._matrix(("disease_protein",), DISEASE)

    @cached_property
    def disease_genes(self) -> Any:
        return self._matrix(("disease_protein",), GENE)

    @cached_property
    def information(self) -> NDArray[np.float32]:
        """Each term's information content: the fewer diseases imply it, the higher."""
        counts = np.bincount(self.implied.indices, minlength=self.graph.num_nodes)
        return -np.log((counts + 1) / (counts.max() + 1)).astype(np.float32)
