"""Records with ``tertiary`` (CA atoms, ``[L, 3]`` in Å) and ``valid_mask``, and DSSP's output."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from Bio.Data.PDBData import protein_letters_3to1_extended as one_letter

from evenfeed.datamodules.proteins.reading import Reading, Records
from evenfeed.datamodules.proteins.residues import MAX_RESIDUES
from evenfeed.datamodules.storage.lines import read_lines
from evenfeed.datamodules.storage.paths import open_text
from evenfeed.datamodules.storage.readers import Record
from evenfeed.errors import DataError

_PICOMETRES = 100
# Consecutive CA atoms are 3.8 Å apart.
_CHAIN_BREAK = 4.3


class _Residue(NamedTuple):
    number: int
    letter: str
    position: Any


class _Chain(NamedTuple):
    name: str
    #: With the unresolved residues; empty if the file does not say.
    sequence: str
    resolved: list[_Residue]


def proteinnet_records(reading: Reading) -> Records:
    for place, sections in _proteinnet_sections(reading.path):
        sequence = "".join(sections["PRIMARY"])
        record: Record = {"id": "".join(sections["ID"]), "primary": sequence}
        if reading.label_fields and sections["TERTIARY"]:
            try:
                backbone = np.array([row.split() for row in sections["TERTIARY"]], np.float32)
            except ValueError:
                backbone = np.empty(0, np.float32)
            mask = "".join(sections["MASK"])
            if backbone.shape != (3, 3 * len(sequence)) or mask.strip("+-"):
                raise DataError(
                    f"{reading.path}, {place} (id {record['id']!r}): [TERTIARY] must be three "
                    f"rows of {3 * len(sequence)} numbers, and [MASK] a row of + and -. Correct it."
                )
            record["tertiary"] = backbone[:, 1::3].T / _PICOMETRES
            # CASP's test sets have no mask; their missing atoms are at the origin.
            flags = [flag == "+" for flag in mask]
            record["valid_mask"] = np.array(flags) if mask else record["tertiary"].any(1)
        yield place, record


def _proteinnet_sections(path: Path) -> Iterator[tuple[str, defaultdict[str, list[str]]]]:
    sections: defaultdict[str, list[str]] = defaultdict(list)
    place = section = ""
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        if line == "[ID]":
            if place:
                yield place, sections
            place, sections = f"line {number}", defaultdict(list)
        if line.startswith("["):
            section = line.strip("[]")
        elif line:
            sections[section].append(line)
    if place:
        yield place, sections


def _parsed(path: Path, kind: str, parse: Callable[[Path], list[Any]]) -> list[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse(path)
    except DataError:
        raise
    except Exception as error:  # Biopython raises many kinds for a damaged file
        raise DataError(
            f"{path} cannot be read as {kind} ({type(error).__name__}: {error}). Fetch it again."
        ) from None


def _chain_id(path: Path, chain: str) -> str:
    entry = Path(path.name.removesuffix(".gz")).stem
    return f"{entry}_{chain}" if chain.strip() else entry


def pdb_records(reading: Reading) -> Records:
    return _chain_records(_parsed(reading.path, "PDB", _pdb_chains), reading)


def mmcif_records(reading: Reading) -> Records:
    return _chain_records(_parsed(reading.path, "mmCIF", _mmcif_chains), reading)


def _pdb_chains(path: Path) -> list[_Chain]:
    from Bio.PDB.PDBParser import PDBParser

    declared: defaultdict[str, str] = defaultdict(str)
    for line in read_lines(path):
        if line.startswith("SEQRES"):
            declared[line[11]] += "".join(one_letter.get(name, "X") for name in line[19:70].split())
    with open_text(path) as stream:
        models = list(PDBParser(QUIET=True).get_structure("", stream))
    chains = []
    for chain in models[0] if models else []:
        residues = [
            _Residue(residue.id[1], one_letter.get(residue.resname, "X"), residue["CA"].coord)
            for residue in chain
            if "CA" in residue and (residue.id[0] == " " or "N" in residue)
        ]
        # An amino acid that is bound as a ligand follows the chain's last residue at a distance.
        hetero = {residue.id[1] for residue in chain if residue.id[0] != " "}
        while len(residues) > 1 and residues[-1].number in hetero and _is_break(*residues[-2:]):
            residues.pop()
        chains.append(_Chain(chain.id, declared[chain.id], residues))
    return chains


def _mmcif_chains(path: Path) -> list[_Chain]:
    from Bio.PDB.MMCIF2Dict import MMCIF2Dict

    with open_text(path) as stream:
        items = MMCIF2Dict(stream)

    def rows(category: str, *names: str) -> Iterator[tuple[str, ...]]:
        columns = [items.get(f"_{category}.{name}") for name in names]
        return zip(*(column or ["?"] * len(columns[0] or ()) for column in columns), strict=True)

    declared: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for entity, number, name in rows("entity_poly_seq", "entity_id", "num", "mon_id"):
        declared[entity].setdefault(number, one_letter.get(name, "X"))
    chains: dict[str, _Chain] = {}
    best: dict[tuple[str, int], tuple[float, _Residue]] = {}
    first_model = items.get("_atom_site.pdbx_PDB_model_num", ["?"])[0]
    for atom, model, author, label, entity, number, name, occupancy, *position in rows(
        *("atom_site", "label_atom_id", "pdbx_PDB_model_num", "auth_asym_id", "label_asym_id"),
        *("label_entity_id", "label_seq_id", "label_comp_id", "occupancy"),
        *("Cartn_x", "Cartn_y", "Cartn_z"),
    ):
        # Ligands, water and calcium have no number in a polymer.
        if model != first_model or number in ".?":
            continue
        chain = label if author in ".?" else author
        if chain not in chains:
            chains[chain] = _Chain(chain, "".join(declared[entity].values()), [])
        key, weight = (chain, int(number)), 1.0 if occupancy in ".?" else float(occupancy)
        if atom == "CA" and (key not in best or weight > best[key][0]):
            letter = declared[entity].get(number) or one_letter.get(name, "X")
            best[key] = weight, _Residue(int(number), letter, np.array(position, np.float32))
    for (chain, _), (_, residue) in best.items():
        chains[chain].resolved.append(residue)
    return list(chains.values())


def _is_break(before: _Residue, after: _Residue) -> bool:
    return bool(np.linalg.norm(after.position - before.position) > _CHAIN_BREAK)


def _chain_records(chains: list[_Chain], reading: Reading) -> Records:
    for chain in chains:
        name = _chain_id(reading.path, chain.name)
        if not chain.resolved:
            reading.findings.count("are chains without amino acids and were not read", name)
            continue
        sequence, places = _placed(chain)
        if max(len(sequence), len(chain.resolved)) > MAX_RESIDUES or len(places) < len(
            chain.resolved
        ):
            raise DataError(
                f"{reading.path}, chain {chain.name}: the atoms do not fit the sequence that the "
                "file declares. Correct or remove its SEQRES lines."
            )
        tertiary = np.zeros((len(sequence), 3), np.float32)
        valid_mask = np.zeros(len(sequence), bool)
        tertiary[places] = [residue.position for residue in chain.resolved]
        valid_mask[places] = True
        record = {"id": name, "primary": sequence, "tertiary": tertiary, "valid_mask": valid_mask}
        yield f"chain {chain.name}", record


def _placed(chain: _Chain) -> tuple[str, list[int]]:
    """Return the whole sequence, and where the resolved residues are in it."""
    from Bio.Align import PairwiseAligner

    resolved, sequence = chain.resolved, chain.sequence
    letters = "".join(residue.letter for residue in resolved)
    # Numbers may repeat (insertion codes) or jump where nothing is missing, so only a real break
    # in the chain counts as a gap.
    steps = [
        max(after.number - before.number, 1) if _is_break(before, after) else 1
        for before, after in pairwise(resolved)
    ]
    places = np.cumsum([0, *steps])
    if not sequence:
        filled = np.full(places[-1] + 1, "X")
        filled[places] = list(letters)
        return "".join(filled), places.tolist()
    starts = range(len(sequence) - places[-1])
    for start in sorted(starts, key=lambda start: start != resolved[0].number - 1):
        if all(sequence[start + at] == letter for at, letter in zip(places, letters, strict=True)):
            return sequence, (places + start).tolist()
    gap_cost = {at + 1: 0.0 for at, pair in enumerate(pairwise(resolved)) if _is_break(*pair)}
    gap_cost |= {0: 0.0, len(letters): 0.0}
    aligner = PairwiseAligner(mode="global", match_score=2, mismatch_score=-1, gap_score=-20)
    aligner.deletion_score = lambda at, length: gap_cost.get(at, -5.0)
    blocks = aligner.align(sequence, letters)[0].aligned[0]
    return sequence, [at for start, stop in blocks for at in range(start, stop)]


def dssp_records(reading: Reading) -> Records:
    from Bio.PDB.DSSP import _make_dssp_dict

    def parse(path: Path) -> list[Any]:
        with open_text(path) as stream:
            return list(_make_dssp_dict(stream)[0].items())

    chains: defaultdict[str, list[Any]] = defaultdict(list)
    for (chain, _), residue in _parsed(reading.path, "DSSP output", parse):
        chains[chain].append(residue)
    for chain, residues in chains.items():
        # DSSP writes the two halves of a disulphide as one lower-case letter.
        sequence = "".join("C" if residue[0].islower() else residue[0] for residue in residues)
        record = {"id": _chain_id(reading.path, chain), "primary": sequence}
        if reading.label_fields:
            record["dssp8"] = "".join(residue[1] for residue in residues).replace("-", "C")
        yield f"chain {chain}", record
