"""Score the baseline of docs/audio.md: the caption of the nearest training clip's vector.

python -m tools.audio_baseline [TABLE_WITH_A_SPLIT_COLUMN]
"""

import sys
from typing import Any

import numpy as np
import torch

from evenfeed.datamodules import AudioCaptioningDataModule


def exact_match(train: Any, test: Any) -> float:
    known, new = (split.batch(np.arange(len(split)))["clap_embedding"] for split in (train, test))
    nearest = torch.cdist(new, known).argmin(1).tolist()
    right = sum(train.captions(other)[0] in test.captions(at) for at, other in enumerate(nearest))
    return right / len(test)


if __name__ == "__main__":
    data = AudioCaptioningDataModule(train=sys.argv[1:] or None)
    print(f"{exact_match(*data.datasets('train').values(), *data.datasets('test').values()):.3f}")
