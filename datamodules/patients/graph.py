"""A knowledge graph as plain arrays and text, so that it can travel in a checkpoint."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray

from evenfeed.datamodules.patients import identifiers
from evenfeed.errors import DataError
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import scrambled

FORMAT_VERSION = 1
SPLITS = ("train", "val", "test")
ANNOTATION = "disease;disease_phenotype_positive;effect/phenotype"
#: How often a term is taken to occur in a disease where no source says.
UNKNOWN_FREQUENCY = 0.5

Numbers = NDArray[np.int32]
_TEXTS = ("node_ids", "node_names", "papers")


def _none(*shape: int) -> Callable[[], Numbers]:
    return lambda: np.empty(shape, np.int32)


def pair_keys(pairs: NDArray[np.integer]) -> Indices:
    """Return one number for each unordered pair of a 2 x n array."""
    return pairs.min(0).astype(np.int64) << 32 | pairs.max(0)


def split_of(keys: Indices, seed: int = 0) -> NDArray[np.int8]:
    """Deal keys 80/10/10, each regardless of the others."""
    tenths = (scrambled(keys, seed) % np.uint64(10)).astype(np.int8)
    return np.maximum(tenths - 7, 0)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class KnowledgeGraph:
    """Nodes, directed edges, and the ids that lead to each node.

    Disease-phenotype edges that come with their sources are kept as claims, one for each
    annotation, so that those of a paper can be taken out.
    """

    source: str
    node_ids: list[str]
    node_names: list[str]
    node_types: Numbers
    type_names: list[str]
    relations: list[str]
    #: Rows of source, target, relation and split. Each reverse edge is listed.
    links: Numbers
    #: ``identifiers.key`` to node.
    aliases: dict[str, int]
    #: Retired terms without a replacement, and what the ontology suggests instead.
    suggestions: dict[str, str] = field(default_factory=dict)
    orphanet_diseases: Numbers = field(default_factory=_none(0))
    #: Rows of disease, term and frequency in thousandths (-1 if unknown).
    claims: Numbers = field(default_factory=_none(3, 0))
    #: Rows of claim and paper.
    citations: Numbers = field(default_factory=_none(2, 0))
    papers: list[str] = field(default_factory=list)
    #: Rows of gene, similar gene and similarity in millionths, best first, if a file gave them.
    given_similarities: Numbers = field(default_factory=_none(3, 0))
    dropped_claims: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def num_nodes(self) -> int:
        return len(self.node_ids)

    def nodes_of(self, kind: str) -> Indices:
        code = self.type_names.index(kind) if kind in self.type_names else -1
        return np.flatnonzero(self.node_types == code)

    def find(self, kind: str, name: str) -> int | None:
        return self.aliases.get(identifiers.key(kind, name))

    @cached_property
    def _claimed(self) -> tuple[Numbers, NDArray[np.float64]]:
        diseases, terms, thousandths = self.claims
        _, first, edge = np.unique(
            diseases.astype(np.int64) << 32 | terms, return_index=True, return_inverse=True
        )
        stated = np.bincount(edge, thousandths >= 0)
        total = np.bincount(edge, np.maximum(thousandths, 0) / 1000)
        frequencies = np.where(stated > 0, total / np.maximum(stated, 1), UNKNOWN_FREQUENCY)
        return self.claims[:2, first], frequencies

    @cached_property
    def _edges(self) -> Indices:
        parts = [self.links]
        if self.claims.size:
            pairs = self._claimed[0]
            splits = split_of(pair_keys(pairs))
            forward = np.full(len(splits), self.relations.index(ANNOTATION))
            parts += [
                np.vstack([pairs, forward, splits]),
                np.vstack([pairs[::-1], forward + 1, splits]),
            ]
        return np.hstack(parts, dtype=np.int64)

    @property
    def edge_index(self) -> Indices:
        return self._edges[:2]

    @property
    def edge_type(self) -> Indices:
        return self._edges[2]

    @property
    def edge_split(self) -> Indices:
        """0, 1 or 2 for train, val or test."""
        return self._edges[3]

    @cached_property
    def edge_frequency(self) -> NDArray[np.float64]:
        claimed = self._claimed[1]
        return np.r_[np.full(self.links.shape[1], UNKNOWN_FREQUENCY), claimed, claimed]

    @cached_property
    def degrees(self) -> Indices:
        return np.bincount(self.edge_index[1], minlength=self.num_nodes)

    def edges_named(self, *names: str) -> NDArray[np.bool_]:
        """Mask the edges whose relation has one of these middle names."""
        return np.array([part.split(";")[1] in names for part in self.relations])[self.edge_type]

    def without_papers(self, papers: Collection[str]) -> "KnowledgeGraph":
        """Drop every annotation that cites one of these papers."""
        is_listed = np.array([name in papers for name in self.papers], bool)
        kept = np.ones(self.claims.shape[1], bool)
        kept[self.citations[0, is_listed[self.citations[1]]]] = False
        if kept.all():
            return self
        claims, cited = self.citations[:, kept[self.citations[0]]]
        return replace(
            self,
            claims=self.claims.compress(kept, axis=1),
            citations=np.array([(np.cumsum(kept) - 1)[claims], cited], np.int32),
            dropped_claims=self.dropped_claims + int((~kept).sum()),
        )

    @cached_property
    def cited_papers(self) -> set[str]:
        return {self.papers[number] for number in np.unique(self.citations[1]).tolist()}

    @cached_property
    def node_digest(self) -> str:
        return xxhash.xxh3_128_hexdigest("\n".join(self.node_ids).encode())

    @cached_property
    def digest(self) -> str:
        hasher = xxhash.xxh3_128(self.node_digest.encode())
        for array in (self.node_types, self.links, self.claims, self.given_similarities):
            hasher.update(array.tobytes())
        return hasher.hexdigest()

    def state(self) -> dict[str, Any]:
        """Return tensors and text. Long lists are joined, as checkpoints load those slowly."""
        values = {part.name: getattr(self, part.name) for part in fields(self)}
        values |= {name: "".join(f"{text}\n" for text in values[name]) for name in _TEXTS}
        values["aliases"] = "".join(f"{name}\n" for name in self.aliases)
        values["alias_nodes"] = np.array(list(self.aliases.values()), np.int32)
        return {"version": FORMAT_VERSION} | {
            name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value
            for name, value in values.items()
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "KnowledgeGraph":
        values: dict[str, Any] = {
            name: value.cpu().numpy() if isinstance(value, torch.Tensor) else value
            for name, value in state.items()
        }
        if values.pop("version") != FORMAT_VERSION:
            raise DataError(f"The saved graph has version {state['version']}. Upgrade evenfeed.")
        values |= {name: values[name].split("\n")[:-1] for name in (*_TEXTS, "aliases")}
        nodes = values.pop("alias_nodes").tolist()
        return cls(**{**values, "aliases": dict(zip(values["aliases"], nodes, strict=True))})
