"""What sets a variant apart from the protein that it was made from."""

import torch
from torch import Tensor, nn

# More differences than this come from a shifted sequence, and would swamp the sum.
_MOST_COUNTED = 16


class Substitutions(nn.Module):
    """Sums, over the places that differ from the consensus, vectors for the place and the change.

    An encoder takes many epochs to find a few changed residues among hundreds of constant ones.
    """

    consensus: Tensor

    def __init__(self, consensus: list[int], *, tokens: int, size: int) -> None:
        super().__init__()
        self.register_buffer("consensus", torch.tensor(consensus), persistent=False)
        self.places = nn.Parameter(torch.zeros(len(consensus), size))
        self.changes = nn.Parameter(torch.zeros(len(consensus), tokens, size))

    def forward(self, input_ids: Tensor, input_mask: Tensor) -> Tensor:
        """Return ``[B, size]``."""
        residues = slice(1, len(self.consensus) + 1)
        ids, present = input_ids[:, residues], input_mask[:, residues].bool()
        differs = (ids != self.consensus[: ids.shape[1]]) & present
        rows, places = differs.nonzero(as_tuple=True)
        vectors = self.places[places] + self.changes[places, ids[rows, places]]
        sums = vectors.new_zeros(len(ids), vectors.shape[1]).index_add(0, rows, vectors)
        return sums * _MOST_COUNTED / differs.sum(1, keepdim=True).clamp(min=_MOST_COUNTED)
