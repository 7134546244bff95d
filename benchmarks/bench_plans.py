"""Plans at Pfam's size, resuming, and the balance between ranks.

The 32 million lengths are simulated: log-normal around 150 residues, as protein domains are.
Memory is the peak of what numpy allocates, the lengths included. Balance is measured on the real
chains of the bundled sample too.
"""

import tracemalloc
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Result, median_seconds
from evenfeed.datamodules import SecondaryStructureDataModule
from evenfeed.samplers import FixedSizeSampler, TokenBudgetSampler
from evenfeed.samplers.dealing import deal_training
from evenfeed.samplers.plan import Sampler

RECORDS = 32_000_000
RANKS = 8


def _simulated_lengths(count: int) -> NDArray[np.int32]:
    rng = np.random.default_rng(0)
    chunks = [rng.lognormal(5, 0.6, count // 32).astype(np.int32) for _ in range(32)]
    return np.concatenate(chunks).clip(10, 2000)


def _epoch(sampler: Sampler) -> object:
    return deal_training(sampler.plan(1), RANKS, seed=0, epoch=1).positions


def _imbalance(sampler: Sampler, lengths: NDArray[np.int32], ranks: int) -> float:
    plan = deal_training(sampler.plan(0), ranks, seed=0, epoch=0)
    tokens = np.array([len(plan[b]) * lengths[plan[b]].max() for b in range(len(plan))])
    steps = tokens.reshape(-1, ranks)
    return float((steps.max(1) / steps.mean(1)).mean() - 1)


def _resuming() -> Result:
    data = SecondaryStructureDataModule(batch_size=1)
    loader = data.train_dataloader()
    states = {}
    for step, _ in enumerate(loader, 1):
        if step in (1, len(loader) - 1):
            states[step] = data.state_dict()

    def first_batch(step: int) -> None:
        resumed = SecondaryStructureDataModule(batch_size=1)
        resumed.load_state_dict(states[step])
        next(iter(resumed.train_dataloader()))

    early, late = states
    times = median_seconds(15, early=lambda: first_batch(early), late=lambda: first_batch(late))
    return Result(
        what=f"first batch after resuming at step {late:,}, against step {early}",
        result=f"{times['late'] / times['early']:.2f}x the time",
        detail=f"{times['late'] * 1e3:.1f} ms against {times['early'] * 1e3:.1f} ms",
    )


def run() -> Iterator[Result]:
    _epoch(TokenBudgetSampler(_simulated_lengths(3200), max_tokens=16384))
    tracemalloc.start()
    lengths = _simulated_lengths(RECORDS)
    budget = TokenBudgetSampler(lengths, max_tokens=16384)
    _epoch(budget)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    fixed = FixedSizeSampler(RECORDS, batch_size=64)
    times = median_seconds(
        3,
        budget=lambda: _epoch(budget),
        fixed=lambda: _epoch(fixed),
        numpy=lambda: np.random.default_rng(0).permutation(RECORDS),
    )
    for name, kind in (("budget", "token budget"), ("fixed", "fixed size")):
        yield Result(
            what=f"an epoch's plan, 32 million records, {kind}, against numpy's permutation",
            result=f"{times[name] / times['numpy']:.2f}x the time",
            detail=f"{times[name]:.2f} s against {times['numpy']:.2f} s",
        )
    yield Result(what="peak memory of that token-budget plan", result=f"{peak / 1e6:.0f} MB")
    yield _resuming()

    some = lengths[:1_000_000]
    excess = _imbalance(TokenBudgetSampler(some, max_tokens=16384), some, RANKS)
    yield Result(
        what=f"padded tokens of the busiest of {RANKS} ranks over the mean, simulated lengths",
        result=f"+{excess:.1%}",
        detail="max_tokens=16384",
    )
    data = SecondaryStructureDataModule()
    loader = data.train_dataloader()
    real = loader.dataset.lengths
    by_ranks = {ranks: _imbalance(loader.planner, real, ranks) for ranks in (2, RANKS)}
    yield Result(
        what=f"the same, {len(real):,} real chains",
        result=f"+{by_ranks[RANKS]:.1%}",
        detail=f"max_tokens={data.default_max_tokens}; +{by_ranks[2]:.1%} on 2 ranks",
    )
