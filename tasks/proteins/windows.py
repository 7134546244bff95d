"""Runs an encoder over sequences longer than it may see at once, in overlapping windows."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

# Bounds the memory that one very long protein takes.
_TOKENS_A_CALL = 16_384


def in_windows(
    encoder: Callable[[Tensor, Tensor], Tensor],
    input_ids: Tensor,
    input_mask: Tensor,
    *,
    size: int,
    pad: int,
    causal: bool,
) -> Tensor:
    """Return ``[B, T, width]``, having shown the encoder at most ``size`` residues at a time.

    Windows overlap by half and get cls and sep, like the crops of training. A residue's vector
    comes from the window where it is most central or, if ``causal``, has the longest past.
    """
    stride = max(size // 2, 1)
    margin = min(1, size - stride) if causal else (size - stride) // 2
    windows: list[Tensor] = []
    parts: list[list[tuple[int, slice]]] = []
    for ids, tokens in zip(input_ids, input_mask.sum(1).tolist(), strict=True):
        residues, start, done = ids[1 : tokens - 1], 0, 0
        parts.append([])
        while done < tokens:
            stop = tokens if start + size >= len(residues) else 1 + start + size - margin
            parts[-1].append((len(windows), slice(done - start, stop - start)))
            windows.append(torch.cat([ids[:1], residues[start : start + size], ids[[tokens - 1]]]))
            start, done = start + stride, stop
    padded = pad_sequence(windows, batch_first=True, padding_value=pad)
    present = pad_sequence([torch.ones_like(window) for window in windows], batch_first=True)
    count = max(_TOKENS_A_CALL // size, 1)
    vectors = torch.cat(list(map(encoder, padded.split(count), present.split(count)))).unbind()
    rows = [torch.cat([vectors[window][span] for window, span in row]) for row in parts]
    return pad_sequence(rows, batch_first=True)
