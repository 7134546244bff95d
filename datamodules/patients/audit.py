"""The leak audit of patients."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from evenfeed.datamodules.overlap import MAX_EXAMPLES, Overlap, shared_keys
from evenfeed.datamodules.patients.dataset import PatientDataset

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
