"""Lets gene symbols, Ensembl, HGNC and NCBI ids meet, through a table of HGNC."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from evenfeed.datamodules.patients.graph import KnowledgeGraph
from evenfeed.datamodules.patients.identifiers import GENE, key
from evenfeed.datamodules.storage.tables import Table

# The names of HGNC's complete set, then of its custom downloads. Numbers come first, since a
# symbol can pass from one gene to another.
_ID_COLUMNS = (
    ("entrez_id", "ncbi_gene_id"),
    ("ensembl_gene_id",),
    ("hgnc_id",),
)
_SYMBOL, _PREVIOUS = ("symbol", "approved_symbol"), ("prev_symbol", "previous_symbols")


def with_gene_table(graph: KnowledgeGraph, path: Path) -> KnowledgeGraph:
    """Add the table's ids as aliases. A former symbol counts only if it names a single gene."""
    table = Table(path, expected=_SYMBOL)
    symbol = table.require(_SYMBOL, remedy="Use HGNC's complete set.")
    columns = [at for at in (*map(table.find, _ID_COLUMNS), symbol) if at is not None]
    previous, hgnc = table.find(_PREVIOUS), table.find(_ID_COLUMNS[-1])
    genes = []
    for _, row in table:
        if hgnc is not None and row[hgnc].isdigit():
            row[hgnc] = f"HGNC:{row[hgnc]}"
        listed = [] if previous is None else re.findall(r"[^|,\s]+", row[previous])
        current = [key(GENE, row[at]) for at in columns if row[at]]
        genes.append((current, {key(GENE, name) for name in listed}))
    uses = Counter(name for current, former in genes for name in {*current, *former})
    aliases: dict[str, int] = {}
    for current, former in genes:
        names = current + sorted(name for name in former if uses[name] == 1)
        nodes = [graph.aliases[name] for name in names if name in graph.aliases]
        if nodes:
            aliases |= dict.fromkeys(names, nodes[0])
    return replace(graph, aliases=aliases | graph.aliases)
