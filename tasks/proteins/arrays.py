"""Predictions that are arrays, written to an npz file under their ids."""

import zipfile
from pathlib import Path

import numpy as np

from evenfeed.tasks.predictions import Row


def write_arrays(rows: list[Row], path: Path, *, key_column: str) -> None:
    """Move each row's ``array`` into the file, and put its key there in ``key_column``.

    The key is the id, with #2, #3, ... where ids repeat.
    """
    ids, copies = {str(row["id"]) for row in rows}, dict[str, int]()
    # numpy.savez takes keys as keywords, and would mistake an id such as "file" for its own.
    with zipfile.ZipFile(path, "w") as archive:
        for row in rows:
            key = name = str(row["id"])
            while name in copies and key in ids:
                copies[name] += 1
                key = f"{name}#{copies[name]}"
            copies.setdefault(name, 1)
            row[key_column] = key
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, row.pop("array"))
