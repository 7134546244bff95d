"""Hops between phenotypes and genes, and SHEPHERD's scaled path lengths."""

from pathlib import Path

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from evenfeed.datamodules.patients.graph import KnowledgeGraph
from evenfeed.datamodules.patients.identifiers import GENE, PHENOTYPE
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.datamodules.storage.store import StoreWriter, cached_store
from evenfeed.errors import DataError, require_choice
from evenfeed.samplers.adjacency import Adjacency, Entries
from evenfeed.samplers.patient_arrays import NodeLists
from evenfeed.samplers.plan import Indices

#: The number of hops that scales to 1, for each way of aggregating over a patient's terms.
SCALES = {"mean": 6.84, "max": 9.0, "min": 6.5, "median": 7.0}
Hops = NDArray[np.uint8]
_MAX_HOPS = 254


class GeneDistances:
    """Phenotypes by genes, cached. An unreachable pair is one hop past the farthest other."""

    def __init__(
        self,
        graph: KnowledgeGraph,
        *,
        aggregate: str = "mean",
        matrix_file: Path | None = None,
        cache_dir: PathLike | None = None,
    ) -> None:
        require_choice("path_aggregate", aggregate, SCALES)
        terms, genes = graph.nodes_of(PHENOTYPE), graph.nodes_of(GENE)
        self._aggregate = aggregate
        self._place = np.zeros(graph.num_nodes, np.int64)
        self._place[terms], self._place[genes] = np.arange(len(terms)), np.arange(len(genes))

        def pack(writer: StoreWriter) -> None:
            if matrix_file:
                hops = _read_matrix(matrix_file, (graph.num_nodes, len(terms)), genes)
            else:
                incoming = Adjacency(graph.edge_index[1], graph.edge_index[0], graph.num_nodes)
                hops = _search(incoming.offsets, incoming.entries, genes, terms)
            hops[hops == 0] = hops.max(initial=0) + 1
            writer.add("hops", hops)

        self._store = cached_store(
            "distances",
            sources=[matrix_file] if matrix_file else [],
            options={"graph": graph.digest},
            pack=pack,
            cache_dir=cache_dir,
        )

    def scaled(self, terms: NodeLists, patients: Indices, genes: Indices) -> NDArray[np.float32]:
        """Return ``2 (d - 1) / (m - 1) - 1``, patients by genes."""
        hops, columns = self._store["hops"], self._place[genes]
        if self._aggregate == "mean":
            lengths = _mean_hops(hops, *terms, self._place, patients, columns)
        else:
            reduce = getattr(np, self._aggregate)
            rows = [reduce(hops[self._place[terms.row(row)]][:, columns], 0) for row in patients]
            lengths = np.array(rows, np.float32)
        return (lengths - 1) * np.float32(2 / (SCALES[self._aggregate] - 1)) - 1


def _read_matrix(path: Path, shape: tuple[int, int], genes: Indices) -> Hops:
    try:
        matrix = np.load(path, mmap_mode="r", allow_pickle=False)
        if matrix.shape != shape:
            raise ValueError(f"its shape is {matrix.shape}, not {shape}")
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{path} cannot be used ({error}). Remove it to have it derived.") from None
    hops = np.empty((shape[1], len(genes)), np.uint8)
    for column, gene in enumerate(genes):
        hops[:, column] = np.nan_to_num(matrix[gene], posinf=0).clip(0, _MAX_HOPS)
    return hops


@njit(cache=True)
def _search(offsets: Indices, entries: Entries, genes: Indices, terms: Indices) -> Hops:
    """Breadth-first search from 64 genes at once, one bit each; 0 stands for unreachable."""
    hops = np.zeros((len(terms), len(genes)), np.uint8)
    for first in range(0, len(genes), 64):
        frontier, everyone = np.zeros(len(offsets) - 1, np.uint64), np.uint64(0)
        for bit, gene in enumerate(genes[first : first + 64]):
            frontier[gene] = np.uint64(1) << np.uint64(bit)
            everyone |= frontier[gene]
        seen = frontier.copy()
        for level in range(1, _MAX_HOPS + 1):
            arrivals = np.zeros_like(frontier)
            for node in range(len(seen)):
                if seen[node] != everyone:
                    bits = np.uint64(0)
                    for slot in range(offsets[node], offsets[node + 1]):
                        bits |= frontier[entries[slot, 0]]
                    arrivals[node] = bits & ~seen[node]
            if not arrivals.any():
                break
            seen |= arrivals
            frontier = arrivals
            for row, term in enumerate(terms):
                bits = arrivals[term]
                while bits:
                    lowest = np.int64(trailing_zeros(bits))  # type: ignore[call-arg]
                    hops[row, first + lowest] = level
                    bits &= bits - np.uint64(1)
    return hops


@njit(cache=True)
def _mean_hops(
    hops: Hops, terms: Indices, offsets: Indices, place: Indices, patients: Indices, genes: Indices
) -> NDArray[np.float32]:
    means = np.empty((len(patients), len(genes)), np.float32)
    for row, patient in enumerate(patients):
        # Whole rows add up faster than chosen columns can be picked from them.
        totals = np.zeros(hops.shape[1], np.uint32)
        for term in terms[offsets[patient] : offsets[patient + 1]]:
            lengths = hops[place[term]]
            for column in range(len(totals)):
                totals[column] += lengths[column]
        count = max(offsets[patient + 1] - offsets[patient], 1)
        for column, gene in enumerate(genes):
            means[row, column] = totals[gene] / count
    return means
