"""Finding and decoding sound files."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from evenfeed.datamodules.audio.features import Features, Featurizer, find_file
from evenfeed.datamodules.audio.listing import Entry
from evenfeed.errors import DataError, MissingFileError

MAX_SECONDS = 600
#: Over all channels: ten minutes of 192 kHz stereo.
MAX_SAMPLES = MAX_SECONDS * 192_000 * 2

# libsndfile reads what is left of a cut-off file, and tells of it only in its log.
_CUT_OFF = re.compile(r"(data|SSND) : \d+ \(should be|lacks an end-of-stream")

Wave = NDArray[np.float32]


class Sound(NamedTuple):
    """One channel, at its file's own rate."""

    samples: Wave
    rate: int
    ends_early: bool = False

    def at(self, rate: int) -> Wave:
        import soxr

        wave = self.samples if rate == self.rate else soxr.resample(self.samples, self.rate, rate)
        return wave if len(wave) else self.samples[:1]


def read_sound(path: Path) -> Sound:
    """Decode a file, and average its channels."""
    import soundfile

    try:
        with soundfile.SoundFile(path) as file:
            rate = file.samplerate
            if file.frames > MAX_SECONDS * rate or file.frames * file.channels > MAX_SAMPLES:
                raise DataError(
                    f"{path} claims {file.frames / rate:,.0f} seconds in {file.channels} "
                    f"channel(s); the limits are {MAX_SECONDS} seconds and {MAX_SAMPLES:,} "
                    "samples. Cut it into clips, or replace it if it is damaged."
                )
            channels = file.read(dtype="float32", always_2d=True)
            ends_early = len(channels) < file.frames or bool(_CUT_OFF.search(file.extra_info))
    # A ".raw" file lacks a header, which soundfile reports as missing arguments.
    except (soundfile.SoundFileError, TypeError) as error:
        reason = getattr(error, "error_string", error)
        raise DataError(
            f"{path} cannot be decoded ({reason}). Save it as WAV, FLAC or Ogg."
        ) from None
    if not channels.size:
        raise DataError(f"{path} holds no sound. Replace the file or leave it out.")
    if not np.isfinite(channels).all():
        raise DataError(f"{path} has NaN or infinite samples. Replace the file or leave it out.")
    return Sound(channels.mean(1), rate, ends_early)


def locate_sound(entry: Entry, audio_dir: Path | None) -> Path:
    """A table's paths start at ``audio_dir`` or beside the table; never guess between the two."""
    if entry.path.lower().endswith(".npy"):
        raise DataError(
            f"{entry.path} names precomputed codes, but this run reads sound files. To train on "
            "codes, set data.codes_dir and data.clap_dir."
        )
    folders = [entry.source or Path()]
    if entry.row:
        folders = [folder for folder in (audio_dir, folders[0].parent) if folder]
    found = sorted({file for folder in folders if (file := find_file(folder, entry.path))})
    if not found:
        places = " or ".join(str(folder.absolute()) for folder in folders)
        raise MissingFileError(
            f"{entry.path[:300]} does not exist in {places}. Correct the path, or set "
            "data.audio_dir to the folder where the paths start."
        )
    if len(found) > 1:
        raise DataError(
            f"{entry.path} could mean {found[0]} or {found[1]}. Set data.audio_dir=null to take "
            "the one beside the table, or write the full path."
        )
    return found[0]


class SoundEncoder(Featurizer):
    def __init__(self, audio_dir: Path | None = None) -> None:
        self.audio_dir = audio_dir

    @abstractmethod
    def encode(self, sound: Sound) -> tuple[NDArray[np.integer], NDArray[np.floating]]:
        """Return the codes and the clip vector, as a pure function of the sound."""

    def locate(self, entry: Entry) -> tuple[Path, ...]:
        return (locate_sound(entry, self.audio_dir),)

    def features(self, files: Sequence[Path]) -> Features:
        sound = read_sound(files[0])
        content = xxhash.xxh3_64_intdigest(sound.samples.data, seed=sound.rate)
        return Features(*self.encode(sound), content, sound.ends_early)
