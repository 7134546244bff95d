from itertools import pairwise

import numpy as np
import pytest
from torch.utils.data import DataLoader

from evenfeed.errors import ConfigError
from evenfeed.samplers import FixedSizeSampler, TokenBudgetSampler, dealing


def batches_of(plan):
    return [plan[batch].tolist() for batch in range(len(plan))]


def random_case(seed):
    rng = np.random.default_rng(seed)
    ranks = int(rng.choice([1, 2, 3, 5, 8, 64, 511, 512]))
    lengths = rng.lognormal(4, 0.7, int(ranks * rng.uniform(1, 12)) + rng.integers(40)).astype(int)
    if seed % 3 == 0:
        size = int(rng.integers(1, 9))
        return (
            FixedSizeSampler(len(lengths), batch_size=size, seed=seed),
            ranks,
            lambda b: len(b) <= size,
        )
    power = seed % 3
    budget = int(lengths.max() ** power * rng.uniform(1, 3))
    sampler = TokenBudgetSampler(lengths, max_tokens=budget, power=power, seed=seed)
    return sampler, ranks, lambda b: len(b) * lengths[b].max() ** power <= budget


@pytest.mark.parametrize("seed", range(150))
def test_dealt_plans_are_complete_disjoint_even_and_within_budget(seed):
    sampler, ranks, fits = random_case(seed)
    records = sampler.num_records
    steps = dealing.training_steps(records, len(sampler), ranks)
    for epoch in range(2):
        batches = batches_of(dealing.deal_training(sampler.plan(epoch), ranks, seed=0, epoch=epoch))
        seen = [record for batch in batches for record in batch]
        assert len(batches) == steps * ranks
        assert all(batch and fits(batch) for batch in batches)
        assert len(seen) == len(set(seen))
        if -(-len(sampler) // ranks) * ranks <= records:
            assert sorted(seen) == list(range(records))
        else:
            assert 0 < records - len(seen) < ranks
    evaluated = batches_of(dealing.deal_evaluation(sampler.plan(0), ranks))
    assert sorted(record for batch in evaluated for record in batch) == list(range(records))
    assert len(evaluated) >= ranks


@pytest.mark.parametrize("seed", range(30))
def test_the_rest_of_a_plan_is_what_was_not_used(seed):
    plan = random_case(seed)[0].plan(1)
    order = [record for batch in batches_of(plan) for record in batch]
    used = int(np.random.default_rng(seed).integers(len(order) + 1))
    assert [record for batch in batches_of(plan.after(used)) for record in batch] == order[used:]


def test_records_take_turns_at_being_left_out():
    sampler = FixedSizeSampler(5, batch_size=1)
    dealt = [dealing.deal_training(sampler.plan(e), 2, seed=0, epoch=e) for e in range(5)]
    left_out = [set(range(5)) - {batch[0] for batch in batches_of(plan)} for plan in dealt]
    assert sorted(map(sorted, left_out)) == [[0], [1], [2], [3], [4]]


@pytest.mark.parametrize("lengths", [np.arange(20, 80), np.arange(3000) % 350 + 50])
def test_epochs_have_as_many_batches_but_other_ones(lengths):
    def epochs(seed):
        sampler = TokenBudgetSampler(lengths, max_tokens=600, seed=seed)
        loader = DataLoader(range(len(lengths)), batch_sampler=sampler)
        return [[frozenset(batch.tolist()) for batch in loader] for _ in range(3)]

    first = epochs(0)
    assert len({len(batches) for batches in first}) == 1
    assert all(set(one) != set(other) for one, other in pairwise(first))
    assert first == epochs(0) != epochs(1)


def test_token_budgets_pad_little():
    lengths = np.random.default_rng(0).lognormal(5.3, 0.6, 10_000).astype(int) + 2
    batches = batches_of(TokenBudgetSampler(lengths, max_tokens=8192).plan(0))
    assert lengths.sum() / sum(len(batch) * lengths[batch].max() for batch in batches) > 0.98


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_the_ranks_of_a_step_have_similar_work(ranks):
    lengths = np.random.default_rng(0).integers(50, 400, 3000)
    plan = TokenBudgetSampler(lengths, max_tokens=2048).plan(0)
    batches = batches_of(dealing.deal_training(plan, ranks, seed=0, epoch=0))
    tokens = np.reshape([len(batch) * lengths[batch].max() for batch in batches], (-1, ranks))
    assert (tokens.max(1) / tokens.mean(1)).mean() < 1.05


def test_batch_size_caps_a_token_budget():
    assert TokenBudgetSampler([3] * 10, max_tokens=99, batch_size=4).plan(0).sizes.max() == 4


def test_a_record_beyond_the_budget_is_refused_or_alone():
    with pytest.raises(ConfigError, match="Record 1 costs 50 tokens but max_tokens=10"):
        TokenBudgetSampler([2, 50, 2], max_tokens=10)
    assert sorted(
        map(sorted, TokenBudgetSampler([2, 50, 2], max_tokens=10, allow_oversize=True))
    ) == [[0, 2], [1]]


def test_shuffling_is_uniform():
    sampler = FixedSizeSampler(4, batch_size=4)
    orders = [tuple(sampler.plan(epoch)[0]) for epoch in range(4800)]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert ((counts - 200) ** 2 / 200).sum() < 49.7  # chi-square, 23 degrees, p = 0.001
