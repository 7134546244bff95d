"""Writes small files as users would, and reads them back through a DataModule."""

import csv
import pickle
import random

import lmdb
import numpy as np

LETTERS = "ACDEFGHIKLMNPQRSTVWY"


def write(folder, name, text):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def write_rows(folder, name, rows):
    with (folder / name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / name


def write_lmdb(path, records, protocol=3):
    """Records that are bytes go in as they are."""
    with lmdb.open(str(path), map_size=1 << 24) as handle, handle.begin(write=True) as transaction:
        transaction.put(b"num_examples", pickle.dumps(len(records), protocol))
        for index, record in enumerate(records):
            data = record if isinstance(record, bytes) else pickle.dumps(record, protocol)
            transaction.put(str(index).encode(), data)
    return path


def proteins(count, length=30, seed=0):
    draw = random.Random(seed)
    return ["".join(draw.choices(LETTERS, k=length)) for _ in range(count)]


def only(data, role="train"):
    (dataset,) = data.datasets(role).values()
    return dataset


def ids(dataset):
    return [dataset.record_id(index) for index in range(len(dataset))]


def sequences(dataset):
    rows = dataset.store_rows(np.arange(len(dataset)))
    return [dataset.store.text("residues", row) for row in rows]


def targets(dataset):
    """Return the targets that batches really hold, without padding."""
    found = [dataset.batch(np.array([index]))["targets"][0] for index in range(len(dataset))]
    return [value.item() if value.numel() == 1 else value[1:-1].tolist() for value in found]


def contents(data, role="train"):
    dataset = only(data, role)
    return list(zip(ids(dataset), sequences(dataset), targets(dataset), strict=True))


def notes(data, role="train"):
    return " ".join(only(data, role).notes)


def predictions(folder):
    with (folder / "predictions.csv").open(newline="") as file:
        return list(csv.DictReader(file))
