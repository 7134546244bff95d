"""Small event files in the real formats."""

import awkward as ak
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import uproot

from evenfeed.datamodules import ShardedFilesDataModule

CONFIG = {
    "inputs": {"points": {"length": 4, "vars": [["x", 1, 0.5]]}},
    "labels": {"type": "simple", "value": ["is_a", "is_b", "is_c"]},
    "observers": ["jet_id"],
}


def events(first, count, kind=0):
    """Return columns whose values follow from ``jet_id``, which counts up from ``first``."""
    ids = np.arange(first, first + count)
    counts = ids % 7
    values = np.array([row + at / 8 for row in ids.tolist() for at in range(row % 7)])
    return {
        "jet_id": ids,
        "pt": (ids * 37 % 100).astype(np.float32),
        "x": ak.unflatten(np.sin(values).astype(np.float32), counts),
        **{f"is_{name}": np.full(count, at == kind, np.int32) for at, name in enumerate("abc")},
    }


def write(path, columns, row_group=16):
    if path.suffix == ".parquet":
        table = pa.table({k: ak.to_arrow(v, extensionarray=False) for k, v in columns.items()})
        pq.write_table(table, path, row_group_size=row_group)
    elif path.suffix == ".root":
        with uproot.recreate(path) as file:
            tree = file.mktree("tree", {k: ak.Array(v).type.content for k, v in columns.items()})
            for start in range(0, len(columns["jet_id"]), row_group):
                tree.extend({k: v[start : start + row_group] for k, v in columns.items()})
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            for name, column in columns.items():
                if isinstance(column, np.ndarray):
                    file[name] = column
                else:
                    lists = file.create_dataset(name, (len(column),), h5py.vlen_dtype("float32"))
                    for row, values in enumerate(column.tolist()):
                        lists[row] = values
    else:
        np.savez(path, **{name: _padded(column) for name, column in columns.items()})
    return path


def _padded(column):
    if isinstance(column, np.ndarray):
        return column
    # 1 scales to 0, which is CONFIG's padding.
    return ak.to_numpy(ak.fill_none(ak.pad_none(column, 6, clip=True), np.float32(1)))


def write_set(folder, sizes, *, suffix=".parquet", row_group=16, first=0):
    """Write a file of each size, in turn of each class, and return the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, size in enumerate(sizes):
        kind = number % 3
        write(folder / f"{'abc'[kind]}_{number:03}{suffix}", events(first, size, kind), row_group)
        first += size
    return folder


def module(train=None, config=CONFIG, **options):
    return ShardedFilesDataModule(train=train, config=config, **{"val_fraction": 0, **options})


def id_batches(loader):
    return [observers["jet_id"].tolist() for _, _, observers in loader]


def ids(loader):
    return [number for batch in id_batches(loader) for number in batch]


def assert_equal_batches(first, second):
    pairs = list(zip(first, second, strict=True))
    assert pairs
    for got, expected in pairs:
        torch.testing.assert_close(list(got), list(expected), rtol=0, atol=0)
