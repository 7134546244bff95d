"""Deals a plan to ranks: in a dealt plan, rank ``r`` takes batches ``r, r + ranks, ...``.

Only the last batches are ever split, so the records used after any number of steps are a prefix
of the plan. That is what lets an epoch continue on another number of ranks.
"""

import heapq
from typing import NamedTuple

import numpy as np
import torch.distributed

from evenfeed.samplers.plan import Plan

_LEFT_OUT_ORDER = 3


class Placement(NamedTuple):
    rank: int = 0
    world_size: int = 1


def process_placement() -> Placement:
    """Return this process's place in the default process group, if there is one."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return Placement(torch.distributed.get_rank(), torch.distributed.get_world_size())
    return Placement()


def can_even(num_records: int, num_batches: int, world_size: int) -> bool:
    """Tell whether splitting batches can give all ranks the same number of steps."""
    return num_batches + -num_batches % world_size <= num_records


def training_steps(num_records: int, num_batches: int, world_size: int) -> int:
    if can_even(num_records, num_batches, world_size):
        return -(-num_batches // world_size)
    return num_batches // world_size


def deal_training(plan: Plan, world_size: int, *, seed: int, epoch: int) -> Plan:
    """Return equal steps for all ranks, leaving out fewer records than ranks if it must."""
    if can_even(plan.num_records, len(plan), world_size):
        return _split_tail(plan, world_size)
    # Too few records to split means nearly all batches hold one, so any that go hold few.
    surplus = len(plan) % world_size
    leaders = plan.starts if plan.order is None else plan.order[plan.starts]
    turns = np.random.default_rng([seed, _LEFT_OUT_ORDER]).permutation(plan.num_records)
    waiting = (turns[leaders] - epoch * surplus) % plan.num_records
    return plan.select(np.sort(np.argsort(waiting)[surplus:]))


def deal_evaluation(plan: Plan, world_size: int, *, whole: bool = False) -> Plan:
    """Return every record once, in equal steps where batches may and can be split."""
    if whole or not can_even(plan.num_records, len(plan), world_size):
        return plan
    return _split_tail(plan, world_size)


def _split_tail(plan: Plan, world_size: int) -> Plan:
    missing = -len(plan) % world_size
    if not missing:
        return plan
    sizes = plan.sizes
    enough_spare = int(np.searchsorted(np.cumsum(sizes[::-1] - 1), missing)) + 1
    first = len(plan) - max(len(plan) % world_size, enough_spare)
    tail = sizes[first:].tolist()
    pieces = [1] * len(tail)
    largest = [(-float(size), batch) for batch, size in enumerate(tail)]
    heapq.heapify(largest)
    for _ in range(missing):
        batch = heapq.heappop(largest)[1]
        pieces[batch] += 1
        heapq.heappush(largest, (-tail[batch] / pieces[batch], batch))
    bounds = [
        start + np.arange(count + 1) * size // count
        for start, size, count in zip(plan.starts[first:], tail, pieces, strict=True)
    ]
    return Plan(
        plan.order,
        np.concatenate([plan.starts[:first], *(cuts[:-1] for cuts in bounds)]),
        np.concatenate([plan.stops[:first], *(cuts[1:] for cuts in bounds)]),
    )
