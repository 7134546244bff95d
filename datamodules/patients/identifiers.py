"""One spelling for each phenotype, gene and disease id."""

import re
from functools import lru_cache

PHENOTYPE, GENE, DISEASE = "effect/phenotype", "gene/protein", "disease"

_SPELLINGS = {
    PHENOTYPE: [(r"(?:.*/)?(?:HPO?[:_]?)?0*(\d{1,7})", "HP:{:0>7}")],
    GENE: [
        (r"(?:ENSEMBL:)?(ENSG\d+)(?:\.\d+)?", "{}"),
        (r"(?:(?:NCBIGENE|NCBI|ENTREZ|GENEID):)?(\d+)", "NCBIGENE:{}"),
    ],
    DISEASE: [
        (r"(?:MONDO[:_])?0*(\d+)", "MONDO:{}"),
        (r"ORPHA(?:NET)?[:_](\d+)", "ORPHA:{}"),
        (r"O?MIM[:_](\d+)", "OMIM:{}"),
    ],
}


@lru_cache(maxsize=1 << 16)
def key(kind: str, name: str) -> str:
    """Return the name under which a graph files an id of this kind."""
    name = "".join(name.upper().split())
    for pattern, spelling in _SPELLINGS.get(kind, ()):
        if match := re.fullmatch(pattern, name):
            return f"{kind} {spelling.format(match[1])}"
    return f"{kind} {name}"


def paper(reference: str) -> str:
    name = "".join(reference.upper().split())
    return f"PMID:{name}" if name.isdigit() else name
