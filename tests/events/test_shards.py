"""The order of slots, without any file."""

import numpy as np
import pytest

from evenfeed.samplers import FixedSizeSampler
from evenfeed.samplers.dealing import Placement, deal_evaluation, deal_training
from evenfeed.samplers.shards import Shards


def shards_of(row_groups_by_file, groups=None, **options):
    files = np.repeat(np.arange(len(row_groups_by_file)), [len(r) for r in row_groups_by_file])
    return Shards(
        rows=np.concatenate(row_groups_by_file).astype(np.int64),
        files=files,
        groups=np.zeros(len(row_groups_by_file), np.int64) if groups is None else groups,
        **{"mixed": True, **options},
    )


def windows_by_rank(shards, ranks, batch_size, epoch=0):
    plan = FixedSizeSampler(shards.num_slots, batch_size=batch_size, shuffle=False).plan(0)
    if shards.mixed:
        plan = deal_training(plan, ranks, seed=0, epoch=epoch)
    else:
        plan = deal_evaluation(plan, ranks)
    return [list(shards.windows(plan, Placement(r, ranks), epoch=epoch)) for r in range(ranks)]


def records(shards, windows, weights=None):
    firsts = np.cumsum(shards.rows) - shards.rows
    found = []
    for window in windows:
        assert sum(piece.stop - piece.start for piece in window.pieces) == window.bounds[-1]
        for piece in window.pieces:
            first, rows = firsts[piece.row_group], shards.rows[piece.row_group]
            own = None if weights is None else weights[first : first + rows]
            found += (first + shards.rows_of(piece, window.epoch, own)).tolist()
    return found


@pytest.mark.parametrize("seed", range(24))
def test_shares_are_complete_disjoint_and_equal_in_steps(seed):
    rng = np.random.default_rng(seed)
    ranks = [1, 2, 3, 7, 64, 512][seed % 6] if seed < 12 else int(rng.integers(1, 6))
    sizes = [rng.integers(0, 200, rng.integers(0, 5)) for _ in range(rng.integers(1, 40))]
    sizes.append([ranks * 2])
    groups = np.sort(rng.integers(0, 4, len(sizes)))
    window, batch_size = int(rng.integers(1, 900)), int(rng.integers(2, 50))
    shards = shards_of(sizes, groups, window=window, seed=seed, mixed=seed % 5 > 0)
    shares = windows_by_rank(shards, ranks, batch_size, epoch=seed)
    seen = [record for share in shares for record in records(shards, share)]
    assert (sorted(seen) if shards.mixed else seen) == list(range(shards.rows.sum()))
    assert len({sum(len(w.bounds) - 1 for w in share) for share in shares}) == 1
    assert max(w.bounds[-1] for share in shares for w in share) <= max(window, batch_size)


def test_one_file_feeds_many_ranks_and_shares_change_with_the_epoch():
    shards = shards_of([[1000]])
    first, second = (records(shards, windows_by_rank(shards, 4, 10, e)[0]) for e in (0, 1))
    assert len(first) == len(second) == 250
    assert len(set(first) & set(second)) < 100


@pytest.mark.parametrize("row_group", [256, 1000, 5000, 10_000])
@pytest.mark.parametrize("ranks", [1, 3, 8])
def test_few_row_groups_are_decoded_twice(row_group, ranks):
    shards = shards_of([[row_group] * (100_000 // row_group)] * 12, np.repeat([0, 1, 2], 4))
    decoded = sum(len(w.pieces) for share in windows_by_rank(shards, ranks, 512) for w in share)
    assert decoded <= 1.2 * len(shards.rows)


def test_a_bare_glob_of_many_one_class_files_is_mixed_from_few_open_files():
    shards = shards_of([[1000] * 20] * 200)
    windows = windows_by_rank(shards, 2, 512)[1]
    opened = [{int(shards.files[piece.row_group]) for piece in w.pieces} for w in windows]
    assert np.mean([len({file // 20 for file in files}) for files in opened]) > 9.5
    assert max(map(len, opened)) <= 32


def test_a_rare_group_is_in_nearly_every_window():
    shards = shards_of([[1000] * 300, [1000] * 2], np.array([0, 1]))
    (windows,) = windows_by_rank(shards, 1, 512)
    assert np.mean([window.pieces[-1].row_group >= 300 for window in windows]) > 0.9


def test_draws_follow_the_weights_and_not_the_ranks():
    weights = np.random.default_rng(0).choice([0, 0.1, 0.5, 1], 300)
    expected = 2 * weights.reshape(6, 50).sum(1)
    shards = shards_of([[50] * 3] * 2, expected_draws=expected, window=64)
    draws = [
        [
            sorted(r for s in windows_by_rank(shards, n, 8, e) for r in records(shards, s, weights))
            for n in (1, 3)
        ]
        for e in range(60)
    ]
    assert all(alone == shared and len(alone) == shards.num_slots for alone, shared in draws)
    assert draws[0][0] != draws[1][0]
    counts = np.bincount(np.concatenate([alone for alone, _ in draws]), minlength=300) / 60
    assert not counts[weights == 0].any()
    for weight in (0.1, 0.5, 1):
        assert counts[weights == weight].mean() == pytest.approx(2 * weight, rel=0.05)
