"""What a clip becomes, and the interface of the three ways to get there."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.audio.listing import Entry
from evenfeed.errors import DataError

MAX_CODEBOOKS = 64
MAX_CODEBOOK_SIZE = 2**16


class Features(NamedTuple):
    #: ``[frames, codebooks]``
    codes: NDArray[np.integer]
    vector: NDArray[np.floating]
    #: A hash of the decoded sound, or of the codes, whatever the file's name and container.
    content: int
    ends_early: bool = False


class Featurizer(ABC):
    @property
    @abstractmethod
    def codebook_size(self) -> int: ...

    @property
    @abstractmethod
    def cache_key(self) -> Any:
        """JSON data that covers all that shapes the features, other than ``model_files``."""

    @property
    def model_files(self) -> list[Path]:
        return []

    @abstractmethod
    def locate(self, entry: Entry) -> tuple[Path, ...]:
        """Return the files of an entry's clip."""

    @abstractmethod
    def features(self, files: Sequence[Path]) -> Features: ...


@contextmanager
def blaming(entry: Entry) -> Iterator[None]:
    """Add the table and the line to a complaint about a clip."""
    try:
        yield
    except DataError as error:
        raise type(error)(entry.located(error)) from None


def find_file(folder: Path, written: str) -> Path | None:
    """Look for a path as it was written, with Windows' slashes turned, and in either form of its
    accents, since macOS often decomposes them.
    """
    turned = written.replace("\\", "/")
    for name in (written, turned, normalize("NFC", turned), normalize("NFD", turned)):
        try:
            if (folder / name).is_file():
                return (folder / name).resolve()
        except OSError:  # a cell too long to be a path
            return None
    return None
