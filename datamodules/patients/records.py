"""Reads patients as they are written: SHEPHERD's JSON lines, and GA4GH phenopackets."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from evenfeed.datamodules.patients import identifiers
from evenfeed.datamodules.storage.lines import MAX_JSON_DEPTH
from evenfeed.datamodules.storage.paths import Paths, existing_paths, format_suffix, open_text
from evenfeed.errors import DataError

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
_SHEPHERD_LISTS = ("positivephenotypes", "allcandidategenes", "truegenes", "truediseases")
_PACKET_KEYS = ("phenotypicfeatures", "subject", "metadata", "interpretations")


@dataclass(kw_only=True)
class PatientRecord:
    """A patient in the file's own ids. A true gene or disease is all of its spellings."""

    id: str | int
    where: str
    terms: list[str]
    candidates: list[str] = field(default_factory=list)
    genes: list[list[str]] = field(default_factory=list)
    diseases: list[list[str]] = field(default_factory=list)
    papers: list[str] = field(default_factory=list)
    additional_labels: dict[str, Any] = field(default_factory=dict)


def read_patients(paths: Paths) -> list[PatientRecord]:
    """Read files, and the JSON files in folders, in order."""
    records: dict[str, PatientRecord] = {}
    for path in existing_paths(paths):
        before = len(records)
        for file in _files(path):
            for where, value in _json_values(file):
                try:
                    found = list(_patients(value, where))
                except ValueError as error:
                    raise DataError(f"{where}: {error}.") from None
                for record in found:
                    first = records.setdefault(str(record.id), record)
                    if first is not record:
                        raise DataError(
                            f"{where}: the id {record.id!r} was used before, in {first.where}. "
                            "Give each patient its own."
                        )
        if len(records) == before:
            raise DataError(f"{path} holds no patients. Give JSON lines, or phenopackets as .json.")
    return list(records.values())


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and format_suffix(file) in _SUFFIXES
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]


def _json_values(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield one value after another, whether each takes one line or many."""
    with open_text(path) as stream:
        text = stream.read()
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, 0
    while (start := _BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        where = f"{path}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise DataError(
                f"{path} is not valid JSON ({error}). Patients are SHEPHERD's JSON lines or "
                "phenopackets."
            ) from None
        except RecursionError:
            raise DataError(f"{where}: {_too_deep()}.") from None
        if isinstance(value, list):
            yield from ((f"{where}, item {at}", item) for at, item in enumerate(value, 1))
        else:
            yield where, value


def _too_deep() -> str:
    return f"the JSON is nested more than {MAX_JSON_DEPTH} levels deep. Flatten it"


def _check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        holders = (item.values() if isinstance(item, dict) else item for item in level)
        level = [part for parts in holders for part in parts if isinstance(part, dict | list)]
        if not level:
            return
    raise ValueError(_too_deep())


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    # Protobuf writes both phenotypicFeatures and phenotypic_features.
    return re.sub(r"[\s_-]", "", name.lower())


def _at(value: Any, *path: str) -> list[Any]:
    """Return all that a path of keys leads to, going through lists."""
    found = [value]
    for name in path:
        holders, found = found, []
        for holder in holders:
            if not isinstance(holder, dict):
                raise ValueError(f"expected an object with {name!r}, found {str(holder)[:40]!r}")
            for key, part in holder.items():
                if _plain(key) == name and part is not None:
                    found += part if isinstance(part, list) else [part]
    return found


def _texts(value: Any, *path: str) -> list[str]:
    texts: list[str] = []
    for item in _at(value, *path):
        if isinstance(item, float) and item.is_integer():
            item = int(item)
        if isinstance(item, bool) or not isinstance(item, str | int):
            raise ValueError(f"expected ids under {path[-1]!r}, found {str(item)[:40]!r}")
        texts += filter(None, map(str.strip, re.split("[,;|]", str(item))))
    return texts


def _patients(value: Any, where: str) -> Iterator[PatientRecord]:
    if not isinstance(value, dict):
        raise ValueError(f"a patient must be a JSON object, not {str(value)[:40]!r}")
    keys = set(map(_plain, value))
    if _SHEPHERD_LISTS[0] in keys:
        yield _shepherd_patient(value, where)
    elif keys & {"members", "proband"}:  # a cohort, or a family, whose relatives are no patients
        for member in _at(value, "members") + _at(value, "proband"):
            yield _phenopacket(member, where)
    elif keys.intersection(_PACKET_KEYS) or keys == {"id"}:
        yield _phenopacket(value, where)
    else:
        raise ValueError(
            "a patient needs 'positive_phenotypes' or 'phenotypicFeatures', but the keys are "
            f"{', '.join(list(value)[:10]) or 'none'}"
        )


def _id(value: Any) -> str | int:
    names = [name.strip() if isinstance(name, str) else name for name in _at(value, "id")]
    if len(names) == 1 and isinstance(names[0], float) and names[0].is_integer():
        return int(names[0])
    if len(names) != 1 or type(names[0]) not in (str, int) or names[0] == "":
        raise ValueError("a patient needs an 'id', as text or a whole number")
    return names[0]


def _shepherd_patient(value: dict[str, Any], where: str) -> PatientRecord:
    terms, candidates, genes, diseases = (_texts(value, name) for name in _SHEPHERD_LISTS)
    others = {k: v for k, v in value.items() if _plain(k) not in ("id", *_SHEPHERD_LISTS)}
    _check_nesting(others)
    if isinstance(others.get("additional_labels"), dict):
        others |= others.pop("additional_labels")
    return PatientRecord(
        id=_id(value),
        where=where,
        terms=terms,
        candidates=candidates,
        genes=[[gene] for gene in genes],
        diseases=[[disease] for disease in diseases],
        papers=list(map(identifiers.paper, _texts(value, "papers"))),
        additional_labels=others,
    )


def _is_excluded(holder: Any) -> bool:
    flag = "".join(str(flag) for flag in _at(holder, "excluded")).strip().lower()
    if flag not in ("", "true", "false", "1", "0"):
        raise ValueError(f"'excluded' must be true or false, not {flag[:40]!r}")
    return flag in ("true", "1")


def _phenopacket(value: Any, where: str) -> PatientRecord:
    terms = []
    for feature in _at(value, "phenotypicfeatures"):
        # Version 1 of the schema says "negated".
        if not _is_excluded(feature) and _at(feature, "negated") != [True]:
            if not (names := _texts(feature, "type", "id")):
                raise ValueError("a phenotypic feature lacks its type's 'id'")
            terms += names
    findings = _at(value, "interpretations", "diagnosis", "genomicinterpretations")
    contexts = [
        context
        for finding in findings
        if _at(finding, "interpretationstatus") != ["REJECTED"]
        for context in _at(finding, "gene")
        + _at(finding, "variantinterpretation", "variationdescriptor", "genecontext")
    ]
    genes = (_texts(gene, "symbol") + _texts(gene, "valueid") for gene in contexts)
    diseases = _texts(value, "interpretations", "diagnosis", "disease", "id") or [
        name
        for disease in _at(value, "diseases")
        if not _is_excluded(disease)
        for name in _texts(disease, "term", "id")
    ]
    return PatientRecord(
        id=_id(value),
        where=where,
        terms=terms,
        genes=[list(names) for names in dict.fromkeys(map(tuple, genes)) if names],
        diseases=[[name] for name in dict.fromkeys(diseases)],
        papers=list(map(identifiers.paper, _texts(value, "metadata", "externalreferences", "id"))),
    )
