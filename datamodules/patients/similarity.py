"""Each gene's most similar genes."""

import numpy as np
from numba import njit

from evenfeed.datamodules.patients.graph import KnowledgeGraph
from evenfeed.datamodules.patients.identifiers import GENE
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.datamodules.storage.store import StoreWriter, cached_store
from evenfeed.samplers.adjacency import Adjacency, Entries
from evenfeed.samplers.plan import Indices

MAX_SIMILAR_GENES = 10


def similar_genes(
    graph: KnowledgeGraph, cache_dir: PathLike | None = None
) -> dict[int, list[tuple[int, float]]]:
    """Return the graph's own lists or, without any, the Jaccard index of shared neighbours."""

    def pack(writer: StoreWriter) -> None:
        pairs = np.unique(graph.edge_index[0] << 32 | graph.edge_index[1])
        distinct = Adjacency(pairs >> 32, pairs & 0xFFFFFFFF, graph.num_nodes)
        writer.add("rows", _most_similar(distinct.offsets, distinct.entries, graph.nodes_of(GENE)))

    rows = graph.given_similarities.T
    if not len(rows):
        options = {"graph": graph.digest}
        store = cached_store("similar", sources=[], options=options, pack=pack, cache_dir=cache_dir)
        rows = store["rows"]
    similar: dict[int, list[tuple[int, float]]] = {}
    for gene, other, millionths in rows.tolist():
        similar.setdefault(gene, []).append((other, millionths / 1e6))
    return similar


@njit(cache=True)
def _most_similar(offsets: Indices, entries: Entries, genes: Indices) -> Indices:
    rows, count = np.empty((len(genes) * MAX_SIMILAR_GENES, 3), np.int64), 0
    degrees, shared = np.diff(offsets), np.zeros(len(offsets) - 1, np.int32)
    for gene in genes:
        shared[:] = 0
        for neighbour in entries[offsets[gene] : offsets[gene + 1], 0]:
            for other in entries[offsets[neighbour] : offsets[neighbour + 1], 0]:
                shared[other] += 1
        shared[gene] = 0
        others = genes[shared[genes] > 0]
        jaccard = shared[others] / (degrees[gene] + degrees[others] - shared[others])
        for _ in range(min(len(others), MAX_SIMILAR_GENES)):
            best = jaccard.argmax()
            rows[count] = gene, others[best], round(jaccard[best] * 1e6)
            jaccard[best] = -1
            count += 1
    return rows[:count]
