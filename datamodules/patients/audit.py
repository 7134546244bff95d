"""The leak audit of patients, and splitting them so that it finds no shared gene."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from evenfeed.datamodules.overlap import MAX_EXAMPLES, Overlap, shared_keys
from evenfeed.datamodules.patients.dataset import PatientDataset
from evenfeed.datamodules.patients.graph import KnowledgeGraph
from evenfeed.datamodules.patients.identifiers import DISEASE, GENE, key
from evenfeed.datamodules.patients.records import PatientRecord
from evenfeed.errors import DataError

_HELD_OUT_SHARE = 0.15
_Keys = Sequence[Sequence[Hashable]]


def _terms(patients: PatientDataset) -> list[frozenset[int]]:
    return list(map(frozenset, patients.arrays.phenotypes.rows()))


def _identities(patients: PatientDataset) -> _Keys:
    # Ids alone would not do: files often number their patients from 0.
    return [[pair] for pair in zip(map(str, patients.arrays.ids), _terms(patients), strict=True)]


def _presentations(patients: PatientDataset) -> _Keys:
    pairs = zip(_terms(patients), patients.arrays.genes.rows(), strict=True)
    return [[(terms, gene) for gene in genes] for terms, genes in pairs]


_CHECKS: dict[str, Callable[[PatientDataset], _Keys]] = {
    "patients (same id and terms)": _identities,
    "presentations (same terms and gene)": _presentations,
    "causal genes": lambda patients: patients.arrays.genes.rows(),
    "diseases": lambda patients: patients.arrays.diseases.rows(),
    "papers": lambda patients: patients.papers,
}


def patient_overlaps(splits: Mapping[str, PatientDataset], *, thorough: bool) -> list[Overlap]:
    found = []
    for kind, keys_of in list(_CHECKS.items())[: None if thorough else 1]:
        keyed = {
            name: list(zip(map(str, patients.arrays.ids), keys_of(patients), strict=True))
            for name, patients in splits.items()
        }
        found += shared_keys(kind, keyed, exact=keys_of is _identities)
    for name, patients in splits.items():
        if name != "train" and any(patients.papers):
            found.append(_cited(name, patients))
    return found


def _cited(split: str, patients: PatientDataset) -> Overlap:
    cited = patients.graph.cited_papers
    pairs = [
        (str(name), min(shared))
        for name, papers in zip(patients.arrays.ids, patients.papers, strict=True)
        if (shared := cited.intersection(papers))
    ]
    return Overlap(
        kind="papers",
        split=split,
        other="the graph's annotations",
        count=len(pairs),
        total=len(patients),
        exact=True,
        examples=pairs[:MAX_EXAMPLES],
    )


def split_by_gene(records: Sequence[PatientRecord], graph: KnowledgeGraph, seed: int) -> list[str]:
    """Return a split for each patient. Those who share a gene, or else a disease, stay together."""
    labels: dict[Hashable, int] = {}
    links = []
    for row, record in enumerate(records):
        kind, true = (GENE, record.genes) if record.genes else (DISEASE, record.diseases)
        for names in true:
            nodes = (node for name in names if (node := graph.find(kind, name)) is not None)
            label = labels.setdefault(next(nodes, key(kind, names[0])), len(labels))
            links.append((row, len(records) + label))
    rows, columns = np.array(links, np.int64).reshape(-1, 2).T
    matrix = sparse.coo_array(
        (np.ones(len(rows)), (rows, columns)), (len(records) + len(labels),) * 2
    )
    groups = connected_components(matrix, directed=False)[1]
    usable = [isinstance(label, int) for label in labels]
    order = np.random.default_rng(seed).permutation(np.unique(groups[len(records) :][usable]))
    if len(order) < 3:
        raise DataError(
            f"The training patients have {len(order)} causal gene(s) in {graph.source}, too few to "
            "split by gene. Add patients, or set data.val=FILE."
        )
    count = max(round(len(order) * _HELD_OUT_SHARE), 1)
    split_of = dict.fromkeys(order[:count], "val") | dict.fromkeys(order[count : 2 * count], "test")
    return [split_of.get(group, "train") for group in groups[: len(records)]]
