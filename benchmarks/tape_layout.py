"""Real protein records, written as TAPE's files so that both libraries can read them."""

import gzip
import json
import pickle
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lmdb
import numpy as np

from benchmarks.protein_tables import read_rows
from evenfeed.datamodules.proteins.datamodule import SAMPLES

Record = dict[str, Any]


def write_lmdb(path: Path, records: Sequence[Record]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with lmdb.open(str(path), map_size=2**30, sync=False) as env, env.begin(write=True) as writer:
        writer.put(b"num_examples", pickle.dumps(len(records)))
        for index, record in enumerate(records):
            writer.put(str(index).encode(), pickle.dumps(record, protocol=3))


def _contact_records() -> list[Record]:
    records = json.loads(gzip.decompress((SAMPLES / "contacts/train.json.gz").read_bytes()))
    for at, record in enumerate(records):
        record["tertiary"] = np.array(record["tertiary"], np.float32)
        # These chains are unbroken, so some ends are declared unresolved.
        record["valid_mask"] = np.arange(len(record["primary"])) >= at % 7
        record["tertiary"][~record["valid_mask"]] = 0
    return records


def write_benchmarks(proteins: Path, root: Path, split: str, limit: int | None = None) -> None:
    """Write one split of every LMDB task. Fluorescence is TAPE's own file, whole."""

    def rows(name: str) -> list[dict[str, str]]:
        return read_rows(proteins / f"{name}/{name}.valid.csv.gz")

    chains = rows("secondary_structure")
    tasks: dict[str, list[Record]] = {
        "secondary_structure": [
            {"primary": row["seq"], "ss3": np.array(list(map(int, row["label"])))} for row in chains
        ],
        "pfam": [
            {"primary": row["seq"], "clan": at % 7, "family": at} for at, row in enumerate(chains)
        ],
        "stability": [
            {"primary": row["seq"], "stability_score": np.array([row["label"]], np.float32)}
            for row in rows("stability")
        ],
        "remote_homology": [
            {"primary": row["seq"], "fold_label": int(row["label"])}
            for row in rows("remote_homology")
        ],
        "proteinnet": _contact_records(),
    }
    for name, records in tasks.items():
        write_lmdb(root / f"{name}/{name}_{split}.lmdb", records[:limit])
    (copy := root / f"fluorescence/fluorescence_{split}.lmdb").mkdir(parents=True)
    shutil.copyfile(proteins / "fluorescence/fluorescence_valid.lmdb/data.mdb", copy / "data.mdb")
