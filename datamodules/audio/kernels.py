"""Whole-batch kernels: crops, EnCLAP's special rows, span masks and caption padding."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import below, new_stream, restart, uniform

START_ID, PAD_ID, END_ID = 0, 1, 2
IGNORE_INDEX = -100
#: The row of the clip vector and the start row precede the frames; the end row follows them.
LEADING_ROWS, SPECIAL_ROWS = 2, 3

_MASK = 31


@njit(cache=True)
def frame(
    ids: Indices, codes: NDArray[np.uint16], starts: Indices, lengths: Indices, pad: int
) -> tuple[Indices, Indices]:
    """Fill ``ids``, and return ``attention_mask`` and ``encodec_mask``."""
    attention, is_code = np.zeros(ids.shape[:2], np.int64), np.ones(ids.shape[:2], np.int64)
    for row, length in enumerate(lengths):
        end = LEADING_ROWS + length
        # One flat loop is vectorised; a copy between slices of unlike types is not.
        source = codes[starts[row] : starts[row] + length].reshape(-1)
        target = ids[row, LEADING_ROWS:].reshape(-1)
        for at in range(len(source)):
            target[at] = source[at]
        ids[row, :LEADING_ROWS] = START_ID
        ids[row, end] = END_ID
        ids[row, end + 1 :].reshape(-1)[:] = pad
        attention[row, : end + 1] = 1
        is_code[row, :LEADING_ROWS] = 0
        is_code[row, end] = 0
    return attention, is_code


@njit(cache=True)
def mask_spans(
    ids: Indices,
    targets: Indices,
    lengths: Indices,
    records: Indices,
    rate: float,
    span: int,
    mask_id: int,
    seed: int,
    epoch: int,
) -> None:
    """Mask each codebook of ``ids``, and fill ``targets`` with what was masked."""
    targets.reshape(-1)[:] = IGNORE_INDEX
    is_start = np.empty(ids.shape[1], np.bool_)
    stream = new_stream(seed, epoch, 0, _MASK)
    for row, length in enumerate(lengths):
        restart(stream, seed, epoch, records[row], _MASK)
        width = min(span, length)
        places = length - width + 1
        count = min(int(rate * length / span + uniform(stream)), places)
        for book in range(ids.shape[2]):
            is_start[:places] = False
            # Floyd's method: distinct starts from exactly ``count`` draws.
            for last in range(places - count, places):
                start = below(stream, last + 1)
                if is_start[start]:
                    start = last
                is_start[start] = True
                for at in range(LEADING_ROWS + start, LEADING_ROWS + start + width):
                    if ids[row, at, book] != mask_id:
                        targets[row, at, book] = ids[row, at, book]
                        ids[row, at, book] = mask_id


@njit(cache=True)
def pad_captions(tokens: NDArray[np.int32], offsets: Indices, records: Indices) -> Indices:
    lengths = offsets[records + 1] - offsets[records]
    labels = np.full((len(records), lengths.max()), IGNORE_INDEX, np.int64)
    for row, record in enumerate(records):
        for at in range(lengths[row]):
            labels[row, at] = tokens[offsets[record] + at]
    return labels
