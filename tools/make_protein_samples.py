"""Make the bundled protein samples other than secondary structure.

    python tools/make_protein_samples.py chains.tsv.gz structure_db.dat MAVENN_DATASETS

chains.tsv.gz lists ProMod3's chains with the columns id, cluster30 and sequence.
structure_db.dat is from Debian's promod3-data 3.2.1, and MAVENN_DATASETS is the folder
mavenn/examples/datasets of mavenn 1.1.4. MMseqs2 must be installed.
"""

import csv
import gzip
import io
import json
import random
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

OUTPUT = Path(__file__).parents[1] / "datamodules/proteins/samples"
STATES = "ARNDCQEGHILKMFPSTWYV-"
Rows = list[dict[str, Any]]
Points = NDArray[np.float64]


def read_table(path: Path) -> Rows:
    with gzip.open(path, "rt") as stream:
        return list(csv.DictReader(stream, delimiter="\t" if ".tsv" in path.suffixes else ","))


def splits(rows: Rows, held_out: int, total: int | None = None) -> Iterator[tuple[str, Rows]]:
    random.Random(0).shuffle(rows)
    yield "test", rows[:held_out]
    yield "valid", rows[held_out : 2 * held_out]
    yield "train", rows[2 * held_out : total]


def save(name: str, text: str) -> None:
    (OUTPUT / name).parent.mkdir(exist_ok=True)
    (OUTPUT / name).write_bytes(gzip.compress(text.encode(), mtime=0))


def save_table(name: str, rows: Rows) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([rows[0].keys(), *map(dict.values, rows)])
    save(f"{name}.csv.gz", text.getvalue())


def make_gb1(folder: Path) -> None:
    for name, source, held_out, total in (
        ("gb1_binding", "gb1_data.csv.gz", 1000, 12_000),
        ("gb1_stability", "nisthal_data.csv.gz", 120, None),
    ):
        rows = [
            {
                "id": row.get("name", f"gb1_{at}"),
                "sequence": row["x"],
                "label": f"{float(row['y']):.3f}",
            }
            for at, row in enumerate(read_table(folder / source))
        ]
        for split, part in splits(rows, held_out, total):
            save_table(f"{name}/{split}", part)


def make_clusters(chains: Rows) -> None:
    clusters, parts = defaultdict(dict), defaultdict(list)
    for chain in chains:
        if len(chain["sequence"]) <= 400:
            row = {"id": chain["id"], "sequence": chain["sequence"], "label": chain["cluster30"]}
            clusters[chain["cluster30"]][chain["sequence"]] = row
    for members in clusters.values():
        if len(members) >= 14:
            for split, part in splits(list(members.values()), 2):
                parts[split] += part
    for split, rows in parts.items():
        save_table(f"clusters/{split}", rows)


def read_backbones(path: Path) -> dict[str, Points]:
    """Return N, CA and C of each chain, ``[L, 3, 3]`` in ångströms."""
    with path.open("rb") as file:

        def read(layout: str) -> tuple[Any, ...]:
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        file.seek(77)
        spans = {}
        for _ in range(read("<Q")[0]):
            name = "_".join(file.read(read("<I")[0]).decode() for _ in ("entry", "chain"))
            spans[name] = read("<IHH3f")[:2]
        file.seek(read("<Q")[0], 1)  # past the sequences
        atoms = np.fromfile(file, "<u2", read("<Q")[0] * 12).reshape(-1, 4, 3)
    return {name: atoms[start : start + size, :3] / 100 for name, (start, size) in spans.items()}


def make_contacts(chains: Rows, backbones: dict[str, Points]) -> None:
    records = [
        {
            "id": chain["id"],
            "primary": chain["sequence"],
            "tertiary": backbones[chain["id"]][:, 1].round(1).tolist(),
        }
        for chain in chains
        if chain["id"] == chain["cluster30"] and 50 <= len(chain["sequence"]) <= 110
    ]
    for split, part in splits(records, 80, 800):
        save(f"contacts/{split}.json.gz", json.dumps(part, separators=(",", ":")))


def dihedral(a: Points, b: Points, c: Points, d: Points) -> Points:
    first, axis, last = b - a, c - b, d - c
    before, after = np.cross(first, axis), np.cross(axis, last)
    sine = np.linalg.norm(axis, axis=-1) * (first * after).sum(-1)
    return np.arctan2(sine, (before * after).sum(-1))


def geometry(backbone: Points) -> dict[str, NDArray[np.float16]]:
    """Return trRosetta's four maps, on ideal beta carbons, rounded so that they compress."""
    n, ca, c = backbone.transpose(1, 0, 2)
    cb = ca - 0.58273431 * np.cross(ca - n, c - ca) + 0.56802827 * (ca - n) - 0.54067466 * (c - ca)
    to_other, to_ca = cb[None] - cb[:, None], (ca - cb)[:, None]
    dist = np.linalg.norm(to_other, axis=-1)
    maps = {
        "dist6d": dist,
        "omega6d": dihedral(ca[:, None], cb[:, None], cb[None], ca[None]),
        "theta6d": dihedral(n[:, None], ca[:, None], cb[:, None], cb[None]),
        "phi6d": np.arctan2(
            np.linalg.norm(np.cross(to_ca, to_other), axis=-1), (to_ca * to_other).sum(-1)
        ),
    }
    near = (dist > 0) & (dist < 20)
    return {
        key: np.where(near, (v * 16).round() / 16, 0).astype(np.float16) for key, v in maps.items()
    }


def align(queries: Rows, chains: Rows) -> Iterator[tuple[str, str, str]]:
    """Yield the ids of a query and of a hit, and the hit's row of the alignment."""
    lengths = {query["id"]: len(query["sequence"]) for query in queries}
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in (("queries", queries), ("chains", chains)):
            text = "".join(f">{row['id']}\n{row['sequence']}\n" for row in rows)
            Path(folder, name).write_text(text)
        command = "mmseqs easy-search queries chains hits work -s 6 -v 1 --threads 1"
        columns = "query,target,qstart,qaln,taln"
        subprocess.run([*command.split(), "--format-output", columns], cwd=folder, check=True)
        for line in Path(folder, "hits").read_text().splitlines():
            query, hit, start, ours, theirs = line.split()
            row = "".join(b for a, b in zip(ours, theirs, strict=True) if a != "-")
            yield query, hit, ("-" * (int(start) - 1) + row).ljust(lengths[query], "-")


def make_trrosetta(chains: Rows, backbones: dict[str, Points]) -> None:
    queries = [c for c in chains if c["id"] == c["cluster30"] and 40 <= len(c["sequence"]) <= 85]
    hits: dict[str, dict[str, str]] = {q["id"]: {q["id"]: q["sequence"]} for q in queries}
    for query, hit, row in align(queries, chains):
        hits[query].setdefault(hit, row)
    chosen, used = [], set[str]()
    for query in sorted(queries, key=lambda query: -len(hits[query["id"]])):
        if used.isdisjoint(hits[query["id"]]):  # so that no chain is in two alignments
            chosen.append(query)
            used.update(hits[query["id"]])
    for split, part in splits(chosen[:100], 12):
        (folder := OUTPUT / "trrosetta" / split).mkdir(parents=True, exist_ok=True)
        for name in (query["id"] for query in part):
            msa = np.array([list(map(STATES.index, row)) for row in hits[name].values()], np.uint8)
            np.savez_compressed(folder / f"{name}.npz", msa=msa, **geometry(backbones[name]))


def main(chains_file: str, database: str, mavenn_datasets: str) -> None:
    chains, backbones = read_table(Path(chains_file)), read_backbones(Path(database))
    make_gb1(Path(mavenn_datasets))
    make_clusters(chains)
    make_contacts(chains, backbones)
    make_trrosetta(chains, backbones)


if __name__ == "__main__":
    main(*sys.argv[1:])
