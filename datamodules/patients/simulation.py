"""Simulated patients, drawn from the graph's own annotations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evenfeed.datamodules.patients.annotations import Annotations
from evenfeed.datamodules.patients.dataset import PatientDataset
from evenfeed.datamodules.patients.graph import SPLITS
from evenfeed.datamodules.patients.identifiers import DISEASE, GENE
from evenfeed.errors import DataError
from evenfeed.samplers.patient_arrays import PAD, NodeLists, PatientArrays
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import below, new_stream, shuffle, uniform

SIMULATED = "simulated patients"
PATIENTS_PER_DRAW = 4

_MAX_TERMS, _MAX_NOISE_TERMS, _NUM_CANDIDATES = 12, 4, 20
_VAGUER, _SWAPPED, _LOOKALIKE = 0.25, 0.2, 0.25
_DISEASE_ORDER, _PATIENT = 21, 22

_Rows = tuple[Indices, Indices]
_Stream = NDArray[np.uint64]


def simulate(annotations: Annotations, split: str, *, count: int, seed: int) -> PatientDataset:
    """Return patients of this split's diseases, which are 80, 10 and 10% of those with a gene.

    Patients come in fours with one disease and gene, so that each has others like it.
    """
    graph, terms, genes = annotations.graph, annotations.frequencies, annotations.disease_genes
    diseases = graph.nodes_of(DISEASE)
    # Split before filtering, so that dropping annotations moves no disease to another split.
    diseases = diseases[np.diff(genes.indptr)[diseases] > 0]
    shuffle(new_stream(seed, 0, 0, _DISEASE_ORDER), diseases)
    tenth = max(len(diseases) // 10, 1)
    test, val, train = np.split(diseases, [tenth, 2 * tenth])
    own = (train, val, test)[SPLITS.index(split)]
    own = own[np.diff(terms.indptr)[own] > 0]
    if not len(own):
        raise DataError(
            f"Patients cannot be simulated for {split}: {graph.source} has too few diseases with "
            f"both a gene and a phenotype. Set data.{split}=FILE."
        )
    tables = _draw(
        own,
        terms.data,
        _rows(terms),
        _rows(annotations.parents),
        _rows(annotations.parents.T.tocsr()),
        _rows(genes),
        _rows(terms.T.tocsr()),
        graph.nodes_of(GENE),
        count,
        seed,
        SPLITS.index(split),
    )
    phenotypes, candidates, causes, diagnoses = map(NodeLists.unpadded, tables)
    arrays = PatientArrays(
        ids=[f"simulated-{split}-{number}" for number in range(count)],
        phenotypes=phenotypes,
        candidates=candidates,
        genes=causes,
        diseases=diagnoses,
        additional_labels=[{"simulated": True}] * count,
    )
    papers: Sequence[Sequence[str]] = [()] * count
    return PatientDataset(graph, arrays, papers, [SIMULATED])


def _rows(matrix: Any) -> _Rows:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)


@njit(cache=True)
def _pick(rows: _Rows, row: int, otherwise: int, stream: _Stream) -> int:
    start, stop = rows[0][row], rows[0][row + 1]
    return rows[1][start + below(stream, stop - start)] if stop > start else otherwise


@njit(cache=True)
def _append(row: Indices, node: int) -> None:
    for slot in range(len(row)):
        if row[slot] == node or row[slot] == PAD:
            row[slot] = node
            return


@njit(cache=True)
def _draw(
    diseases: Indices,
    frequencies: NDArray[np.float32],
    terms: _Rows,
    parents: _Rows,
    children: _Rows,
    genes: _Rows,
    holders: _Rows,
    all_genes: Indices,
    count: int,
    seed: int,
    split: int,
) -> tuple[Indices, Indices, Indices, Indices]:
    phenotypes = np.full((count, _MAX_TERMS + _MAX_NOISE_TERMS), PAD, np.int64)
    candidates = np.full((count, _NUM_CANDIDATES), PAD, np.int64)
    causes, diagnoses = np.empty((count, 1), np.int64), np.empty((count, 1), np.int64)
    for patient in range(count):
        stream = new_stream(seed, split, patient, _PATIENT)
        disease = diseases[patient // PATIENTS_PER_DRAW % len(diseases)]
        is_first = patient % PATIENTS_PER_DRAW == 0
        gene = _pick(genes, disease, PAD, stream) if is_first else causes[patient - 1, 0]
        causes[patient], diagnoses[patient] = gene, disease

        slots = np.arange(terms[0][disease], terms[0][disease + 1])
        # An exponential race draws without replacement, in proportion to frequency.
        arrivals = np.array([-np.log(1 - uniform(stream)) / frequencies[slot] for slot in slots])
        for slot in slots[np.argsort(arrivals)[: 1 + below(stream, _MAX_TERMS)]]:
            term = terms[1][slot]
            if uniform(stream) < _VAGUER:
                term = _pick(parents, term, term, stream)
            if uniform(stream) < _SWAPPED:  # for a sibling: real patients rarely match exactly
                term = _pick(children, _pick(parents, term, term, stream), term, stream)
            _append(phenotypes[patient], term)
        for _ in range(below(stream, _MAX_NOISE_TERMS + 1)):
            _append(phenotypes[patient], terms[1][below(stream, len(terms[1]))])

        row = candidates[patient]
        row[0] = gene
        for _ in range(10 * _NUM_CANDIDATES):
            if row[-1] != PAD:
                break
            other = all_genes[below(stream, len(all_genes))]
            if uniform(stream) < _LOOKALIKE:
                lookalike = _pick(holders, _pick(terms, disease, PAD, stream), disease, stream)
                other = other if lookalike == disease else _pick(genes, lookalike, other, stream)
            _append(row, other)
        shuffle(stream, row[: (row != PAD).sum()])
    return phenotypes, candidates, causes, diagnoses
