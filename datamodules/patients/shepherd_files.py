"""Reads SHEPHERD's node map and edge list and, on request, its pickled maps."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.patients.graph import SPLITS, KnowledgeGraph, Numbers
from evenfeed.datamodules.patients.identifiers import DISEASE, GENE, PHENOTYPE, key
from evenfeed.datamodules.storage.pickles import AllowListUnpickler
from evenfeed.datamodules.storage.tables import Table
from evenfeed.errors import DataError

NODE_MAP, EDGE_LIST = "KG_node_map.txt", "KG_edgelist_mask.txt"
PATH_LENGTHS = "KG_shortest_path_matrix_onlyphenotypes.npy"

_RELATION_ORDER = (
    *("phenotype_protein", "disease_phenotype_negative", "disease_phenotype_positive"),
    *("protein_pathway", "disease_protein", "protein_molfunc", "protein_cellcomp"),
    *("protein_bioprocess", "bioprocess_bioprocess", "molfunc_molfunc", "cellcomp_cellcomp"),
    *("phenotype_phenotype", "protein_protein", "disease_disease", "pathway_pathway"),
)
_ID_MAPS = {
    "hpo_to_idx": PHENOTYPE,
    "ensembl_to_idx": GENE,
    "gene_symbol_to_idx": GENE,
    "mondo_to_idx": DISEASE,
}
_ORPHANET, _SIMILAR = "orphanet_to_mondo", "top_10_similar_genes"


def read_shepherd(folder: Path) -> KnowledgeGraph:
    ids, kinds, names = _read_nodes(folder / NODE_MAP)
    links, relations = _read_edges(folder / EDGE_LIST, len(ids))
    type_names = list(dict.fromkeys(kinds))
    aliases: dict[str, int] = {}
    for node, (name, kind) in enumerate(zip(ids, kinds, strict=True)):
        is_merged = kind == DISEASE and name.replace("_", "").isdigit()
        for part in name.split("_") if is_merged else [name]:
            aliases.setdefault(key(kind, part), node)
        if kind == GENE:
            aliases.setdefault(key(kind, names[node]), node)
    return KnowledgeGraph(
        source=f"the graph in {folder.name}",
        node_ids=ids,
        node_names=names,
        node_types=np.array([type_names.index(kind) for kind in kinds], np.int32),
        type_names=type_names,
        relations=relations,
        links=links,
        aliases=aliases,
    )


def _read_nodes(path: Path) -> tuple[list[str], list[str], list[str]]:
    names = ("node_idx", "node_id", "node_type", "node_name")
    table = Table(path, expected=names)
    number, *columns = (table.require([name], remedy="See docs/patients.md.") for name in names)
    rows: dict[str, list[str]] = {}
    for line, row in table:
        if row[number] in rows:
            raise DataError(
                f"{path}, line {line}: node_idx {row[number]} is repeated. Renumber it."
            )
        rows[row[number]] = row
    try:
        ordered = [rows[str(node)] for node in range(max(len(rows), 1))]
    except KeyError as gap:
        raise DataError(f"{path} has no node_idx {gap}. Number the nodes from 0 on.") from None
    ids, kinds, labels = ([row[at].replace("\n", " ") for row in ordered] for at in columns)
    return ids, kinds, labels


def _read_edges(path: Path, num_nodes: int) -> tuple[Numbers, list[str]]:
    import pyarrow as pa
    from pyarrow import csv

    text = pa.dictionary(pa.int32(), pa.string())
    types = {"x_idx": pa.int32(), "y_idx": pa.int32(), "full_relation": text, "mask": text}
    try:
        table = csv.read_csv(
            path,
            csv.ReadOptions(use_threads=False),
            csv.ParseOptions(delimiter="\t"),
            csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
        ).combine_chunks()
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"{path} cannot be read ({error}). It needs the tab-separated columns "
            f"{', '.join(types)}."
        ) from None
    if not len(table):
        raise DataError(f"{path} holds no edges. Check the file.")
    ends = np.stack([table[name].to_numpy() for name in ("x_idx", "y_idx")])
    _refuse(
        path, (ends.min(0) < 0) | (ends.max(0) >= num_nodes), f"has a node that {NODE_MAP} lacks"
    )
    relations, masks = table["full_relation"].chunk(0), table["mask"].chunk(0)
    codes, found = relations.indices.to_numpy(), relations.dictionary.to_pylist()
    is_malformed = np.array([name.count(";") != 2 for name in found])
    _refuse(path, is_malformed[codes], "has a relation that is not 'type;name;type'")
    ordered = sorted(found, key=_relation_rank)
    numbers = np.array([ordered.index(name) for name in found], np.int32)
    known = [name.strip().lower() for name in masks.dictionary.to_pylist()]
    split_numbers = np.array([SPLITS.index(n) if n in SPLITS else -1 for n in known], np.int32)
    splits = split_numbers[masks.indices.to_numpy()]
    _refuse(path, splits < 0, "has a mask other than train, val or test")
    return np.vstack([ends, numbers[codes], splits]), ordered


def _refuse(path: Path, is_wrong: NDArray[np.bool_], fault: str) -> None:
    if is_wrong.any():
        raise DataError(f"{path}: edge number {is_wrong.argmax() + 1} {fault}. Correct it.")


def _relation_rank(relation: str) -> tuple[int, str, bool, str]:
    source, name, _ = relation.split(";")
    plain = name.removesuffix("_rev")
    rank = _RELATION_ORDER.index(plain) if plain in _RELATION_ORDER else len(_RELATION_ORDER)
    is_reverse = name != plain or plain.split("_")[0][:3] not in source
    return rank, plain, is_reverse, relation


class _MapUnpickler(AllowListUnpickler):
    allowed: ClassVar[dict[tuple[str, str], Any]] = {
        **AllowListUnpickler.allowed,
        ("collections", "defaultdict"): defaultdict,
        ("builtins", "list"): list,
    }


def pickled_maps(folder: Path) -> dict[str, Path]:
    found = {name: sorted(folder.glob(f"{name}*.pkl")) for name in (*_ID_MAPS, _ORPHANET, _SIMILAR)}
    for paths in found.values():
        if len(paths) > 1:
            raise DataError(f"{folder} has both {paths[0].name} and {paths[1].name}. Keep one.")
    return {name: paths[0] for name, paths in found.items() if paths}


def with_pickled_maps(graph: KnowledgeGraph, maps: dict[str, Path]) -> KnowledgeGraph:
    for name, path in maps.items():
        try:
            with path.open("rb") as file:
                graph = _with_map(graph, name, _MapUnpickler(file).load())
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise DataError(
                f"{path} cannot be used ({error}). It must be a dictionary of plain values; "
                "without data.load_pickles, what can be is derived from the graph."
            ) from None
    return graph


def _with_map(graph: KnowledgeGraph, name: str, content: dict[Any, Any]) -> KnowledgeGraph:
    def node(value: Any) -> int:
        if not 0 <= int(value) < graph.num_nodes:
            raise ValueError(f"there is no node {value}")
        return int(value)

    if name == _SIMILAR:
        rows = [
            (node(gene), node(other), round(float(similarity) * 1e6))
            for gene, matches in content.items()
            for other, similarity in matches
        ]
        return replace(graph, given_similarities=np.array(rows, np.int32).reshape(-1, 3).T.copy())
    if name == _ORPHANET:
        diseases = {graph.find(DISEASE, str(one)) for ids in content.values() for one in ids}
        known = sorted(disease for disease in diseases if disease is not None)
        return replace(graph, orphanet_diseases=np.array(known, np.int32))
    aliases = {key(_ID_MAPS[name], str(alias)): node(value) for alias, value in content.items()}
    return replace(graph, aliases=graph.aliases | aliases)
