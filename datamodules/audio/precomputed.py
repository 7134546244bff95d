"""EnCLAP's precomputed features: one ``.npy`` of codes and one of CLAP for each clip."""

from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from evenfeed.datamodules.audio.features import MAX_CODEBOOKS, Features, Featurizer, find_file
from evenfeed.datamodules.audio.listing import CLIP_SUFFIXES, Entry
from evenfeed.errors import DataError, MissingFileError


class PrecomputedFeatures(Featurizer):
    def __init__(self, codes_dir: Path, clap_dir: Path, *, codebook_size: int) -> None:
        self._folders = {"codes_dir": codes_dir, "clap_dir": clap_dir}
        self._codebook_size = codebook_size

    @property
    def codebook_size(self) -> int:
        return self._codebook_size

    @property
    def cache_key(self) -> Any:
        return ["precomputed", self._codebook_size]

    def locate(self, entry: Entry) -> tuple[Path, ...]:
        name = self._relative_name(entry)
        files = []
        for option, folder in self._folders.items():
            if not (file := find_file(folder, name)):
                raise MissingFileError(
                    f"{folder / name} does not exist. Correct the path or data.{option}."
                )
            files.append(file)
        return tuple(files)

    def _relative_name(self, entry: Entry) -> str:
        path, codes_dir = Path(entry.path), self._folders["codes_dir"].absolute()
        if entry.row and not path.is_absolute():
            has_suffix = path.suffix.lower() in CLIP_SUFFIXES
            return entry.path.removesuffix(path.suffix if has_suffix else "") + ".npy"
        path = ((entry.source or Path()) / path).absolute()
        if path.suffix.lower() != ".npy":
            raise DataError(
                f"{path} is a sound file, but the model reads precomputed codes. Set data.encodec "
                "and data.clap to the models that made those."
            )
        if not path.is_relative_to(codes_dir):
            raise DataError(
                f"{path} is not in data.codes_dir ({codes_dir}), so its CLAP vector cannot be "
                "found. Set data.codes_dir and data.clap_dir."
            )
        return str(path.relative_to(codes_dir))

    def features(self, files: Sequence[Path]) -> Features:
        codes = self._codes(files[0])
        return Features(codes, _vector(files[1]), xxhash.xxh3_64_intdigest(codes.data))

    def _codes(self, path: Path) -> NDArray[np.uint16]:
        codes = _read_array(path)
        is_table = codes.ndim == 2 and codes.size > 0 and codes.shape[1] <= MAX_CODEBOOKS
        if not is_table or codes.dtype.kind not in "iu":
            raise DataError(
                f"{path} holds {codes.dtype} of shape {codes.shape}. Save codes as integers of "
                f"shape (frames, codebooks), with at least 1 frame and at most {MAX_CODEBOOKS} "
                "codebooks."
            )
        if codes.min() < 0 or codes.max() >= self._codebook_size:
            frame, book = np.argwhere((codes < 0) | (codes >= self._codebook_size))[0]
            raise DataError(
                f"{path} has the code {codes[frame, book]} at frame {frame}, codebook {book}, but "
                f"codes run from 0 to {self._codebook_size - 1}. Correct the file or set "
                "data.codebook_size."
            )
        return np.ascontiguousarray(codes, np.uint16)


def _vector(path: Path) -> NDArray[np.float32]:
    vector = _read_array(path)
    if vector.dtype.kind != "f" or not vector.size or vector.squeeze().ndim > 1:
        raise DataError(
            f"{path} holds {vector.dtype} of shape {vector.shape}. Save one vector of floats for "
            "each clip, and check data.clap_dir."
        )
    if not (np.abs(vector) <= np.finfo(np.float32).max).all():
        raise DataError(f"{path} holds NaN or infinite values. Compute the vector again.")
    return vector.reshape(-1).astype(np.float32)


def _read_array(path: Path) -> NDArray[Any]:
    try:
        # Mapping refuses pickles, and a header that claims more than the file holds.
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (OSError, ValueError, EOFError, TokenError) as error:
        raise DataError(
            f"{path} is no readable .npy array ({error}). Save it again with numpy.save."
        ) from None
