"""Protein batches against tape-proteins 0.5.

Both sides read the same LMDB and make a shuffled epoch in batches of 64: TAPE's dataset in a
DataLoader, ours through its DataModule, from the packed store. The tensors of one epoch are
first checked to be equal; masks, being random, to hide the same share of the same tokens.
Workers are persistent on both sides. The files are TAPE's own fluorescence LMDB (5,362 records),
and real records written in its layout: its 2,170 secondary-structure validation chains, which
also stand in for Pfam, and the 640 training chains of the bundled contact sample. The alignment
is 3,000 rows and 120 columns of beta-lactamases. The first pack is timed in a warm process with
an empty cache. Padding is counted on NetSurfP's 9,712 training chains.
"""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tape import datasets as tape
from torch.utils.data import DataLoader

from benchmarks.harness import Result, median_seconds, real_data
from benchmarks.protein_tables import netsurfp
from benchmarks.tape_layout import write_benchmarks
from evenfeed import datamodules as ours
from evenfeed.samplers import FixedSizeSampler, TokenBudgetSampler

BATCH_SIZE = 64
PATHS = (
    ("a label a sequence", ours.FluorescenceDataModule, tape.FluorescenceDataset, (0, 2)),
    (
        "a label a residue",
        ours.SecondaryStructureDataModule,
        tape.SecondaryStructureDataset,
        (0, 2),
    ),
    ("masking", ours.MaskedLanguageModelingDataModule, tape.MaskedLanguageModelingDataset, (0,)),
    ("contact maps", ours.ContactPredictionDataModule, tape.ProteinnetDataset, (0,)),
)


def _drain(batches: Iterable[Any]) -> None:
    for _ in batches:
        pass


def _check_equal(mine: list[Any], theirs: list[Any], *, masked: bool) -> None:
    if masked:
        shares = [sum((b["targets"] >= 0).sum() for b in side) for side in (mine, theirs)]
        torch.testing.assert_close(float(shares[0]), float(shares[1]), rtol=0.03, atol=0)
        for batch in (*mine, *theirs):
            targets = batch.pop("targets")
            batch["input_ids"] = torch.where(targets >= 0, targets, batch["input_ids"])
    torch.testing.assert_close(mine, theirs, rtol=0, atol=0)


def _loaders(root: Path, what: str, datamodule: Any, peer: Any, workers: int) -> Result:
    options: dict[str, Any] = {"num_workers": workers, "persistent_workers": workers > 0}
    data = datamodule(root=root, batch_size=BATCH_SIZE, cache_dir=root / "cache", **options)
    mine, dataset = data.train_dataloader(), peer(root, "train")
    sampler = FixedSizeSampler(len(dataset), batch_size=BATCH_SIZE)
    planned = [sampler.plan(0)[at].tolist() for at in range(len(sampler))]
    theirs = DataLoader(dataset, batch_sampler=planned, collate_fn=dataset.collate_fn, **options)
    batches = list(mine)
    shapes = [[(value.shape, value.numpy().dtype) for value in b.values()] for b in batches]
    _check_equal(batches, list(theirs), masked=what == "masking")
    del batches
    seconds = median_seconds(
        5,
        mine=lambda: _drain(mine),
        theirs=lambda: _drain(theirs),
        floor=lambda: _drain([np.full(s, 1, kind) for s, kind in batch] for batch in shapes),
    )
    data.teardown()
    each = {name: f"{value / len(shapes) * 1e6:,.0f} µs" for name, value in seconds.items()}
    return Result(
        what=f"{what}, {workers or 'no'} workers, against tape-proteins",
        result=f"{seconds['theirs'] / seconds['mine']:.1f}x",
        detail=f"{each['mine']} against {each['theirs']} a batch",
        floor=each["floor"],
    )


def _first_pack(root: Path) -> Result:
    caches = (root / f"empty{number}" for number in itertools.count())

    def epoch() -> None:
        dataset = tape.FluorescenceDataset(root, "train")
        _drain(DataLoader(dataset, BATCH_SIZE, shuffle=True, collate_fn=dataset.collate_fn))
        dataset.data._env.close()

    seconds = median_seconds(
        5, pack=lambda: ours.FluorescenceDataset(root, "train", cache_dir=next(caches)), epoch=epoch
    )
    return Result(
        what="first pack of an LMDB, in epochs of tape-proteins",
        result=f"{seconds['pack'] / seconds['epoch']:.2f} epochs",
        detail=f"{seconds['pack'] * 1e3:.0f} ms against {seconds['epoch'] * 1e3:.0f} ms",
    )


def _alignments(proteins: Path) -> Iterator[Result]:
    msa = ours.read_msa(proteins / "beta_lactamase/BLAT_ECOLX.a2m.gz")[:3000, :120].copy()
    one_hot = torch.nn.functional.one_hot(torch.from_numpy(msa).long(), 21).float()
    with tempfile.TemporaryDirectory() as root:  # TAPE's methods need a dataset, of any record
        Path(root, "trrosetta/npz").mkdir(parents=True)
        Path(root, "trrosetta/valid_files.txt").write_text("a.npz")
        np.savez(Path(root, "trrosetta/npz/a.npz"), msa=msa)
        mine, theirs = ours.TRRosettaDataset, tape.TRRosettaDataset(root, "valid")
    torch.testing.assert_close(mine.reweight(one_hot), theirs.reweight(one_hot))
    torch.testing.assert_close(mine.featurize(msa), theirs.featurize(msa), rtol=0, atol=1e-3)
    for what, method, given in (("weights", "reweight", one_hot), ("features", "featurize", msa)):
        seconds = median_seconds(
            3,
            mine=lambda method=method, given=given: getattr(mine, method)(given),
            theirs=lambda method=method, given=given: getattr(theirs, method)(given),
        )
        yield Result(
            what=f"{what} of an alignment of 3,000 x 120, against tape-proteins",
            result=f"{seconds['theirs'] / seconds['mine']:.1f}x",
            detail=f"{seconds['mine'] * 1e3:,.1f} ms against {seconds['theirs'] * 1e3:,.0f} ms",
        )


def _padding(proteins: Path) -> Result:
    chains = netsurfp(proteins / "secondary_structure")
    lengths = np.array([len(sequence) + 2 for name, sequence, _ in chains if "train" in name])

    def share(batches: Iterable[list[int]]) -> float:
        return 1 - lengths.sum() / sum(len(batch) * lengths[batch].max() for batch in batches)

    budget = ours.SecondaryStructureDataModule.default_max_tokens
    random = share(FixedSizeSampler(len(lengths), batch_size=BATCH_SIZE))
    return Result(
        what="padding with the default token budget",
        result=f"{share(TokenBudgetSampler(lengths, max_tokens=budget)):.1%}",
        detail=f"{random:.0%} in random batches of {BATCH_SIZE}",
    )


def run() -> Iterator[Result]:
    proteins = real_data() / "proteins"
    for what, datamodule, peer, worker_counts in PATHS:
        for workers in worker_counts:
            # A copy for each, since lmdb will not open a file that TAPE still holds.
            with tempfile.TemporaryDirectory() as folder:
                write_benchmarks(proteins, Path(folder), "train")
                yield _loaders(Path(folder), what, datamodule, peer, workers)
    with tempfile.TemporaryDirectory() as folder:
        write_benchmarks(proteins, Path(folder), "train")
        yield _first_pack(Path(folder))
    yield from _alignments(proteins)
    yield _padding(proteins)
