"""A codec that needs no weights: residual k-means on log-mel frames of the training clips."""

import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray

from evenfeed.datamodules.audio.features import blaming
from evenfeed.datamodules.audio.listing import Entry
from evenfeed.datamodules.audio.sound import Sound, SoundEncoder, locate_sound, read_sound
from evenfeed.datamodules.storage.cache import cached_folder
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.errors import ConfigError

#: Raise it with any change to the spectrum: fitted codebooks travel in checkpoints.
VERSION = 1
BANDS = 32

_WINDOW_SECONDS = 0.032
_MIN_WINDOWS_PER_SECOND = 50
_FLOOR = 1e-6
_MAX_FITTED_CLIPS = 2000
_MAX_FITTED_FRAMES = 50_000
_KMEANS_ROUNDS = 12
_ARRAYS = ("codebooks", "vector_mean", "vector_scale")

Floats = NDArray[np.float32]


@cache
def _mel_filters(window: int, sample_rate: int) -> Floats:
    """Return ``[frequencies, BANDS]`` triangles that are evenly spaced in mel."""
    mels = np.log1p(np.fft.rfftfreq(window, 1 / sample_rate) / 700)
    centres, step = np.linspace(0, mels[-1], BANDS + 2, retstep=True)
    return np.maximum(1 - np.abs(mels[:, None] - centres[1:-1]) / step, 0).astype(np.float32)


def log_mel(sound: Sound, sample_rate: int, frame_rate: int) -> Floats:
    """Return ``[frames, BANDS]`` with the mean level removed, so that gain does not matter."""
    wave = sound.at(sample_rate)
    wave = wave / max(np.abs(wave).max(), 1e-12)
    frames = -(-len(wave) * frame_rate // sample_rate)
    # A long frame averages several short windows, so that no click falls between them.
    per_frame = -(-_MIN_WINDOWS_PER_SECOND // frame_rate)
    window = round(_WINDOW_SECONDS * sample_rate)
    starts = np.arange(frames * per_frame) * sample_rate // (frame_rate * per_frame)
    padded = np.pad(wave, (window // 2, window + sample_rate // frame_rate))
    windows = np.lib.stride_tricks.sliding_window_view(padded, window)[starts]
    spectrum = np.fft.rfft(windows * np.hanning(window).astype(np.float32))
    power = (spectrum.real**2 + spectrum.imag**2) @ _mel_filters(window, sample_rate)
    power = power.reshape(frames, per_frame, BANDS).mean(1)
    levels = np.log(power / max(power.max(), 1e-12) + _FLOOR)
    return (levels - levels.mean()).astype(np.float32)


def _summary(frames: Floats) -> Floats:
    return np.concatenate([frames.mean(0), frames.std(0)])


def _nearest(frames: Floats, codebook: Floats) -> NDArray[np.intp]:
    return ((codebook**2).sum(1) / 2 - frames @ codebook.T).argmin(1)


class FittedCodec(SoundEncoder):
    """``state`` holds only numbers and tensors, so that it can travel in a checkpoint."""

    def __init__(self, state: dict[str, Any], audio_dir: Path | None = None) -> None:
        super().__init__(audio_dir)
        if state["version"] != VERSION:
            raise ConfigError(
                f"The model's fitted codec has format version {state['version']}, but this "
                f"release reads version {VERSION}. Use the release that trained it."
            )
        self.state = state
        self._codebooks, self._mean, self._scale = (state[name].cpu().numpy() for name in _ARRAYS)

    @property
    def codebook_size(self) -> int:
        return int(self._codebooks.shape[1])

    @property
    def cache_key(self) -> Any:
        arrays = (self._codebooks, self._mean, self._scale)
        content = xxhash.xxh3_128_hexdigest(b"".join(array.tobytes() for array in arrays))
        return ["fitted", VERSION, self.state["sample_rate"], self.state["frame_rate"], content]

    def encode(self, sound: Sound) -> tuple[NDArray[np.integer], NDArray[np.floating]]:
        residual = log_mel(sound, self.state["sample_rate"], self.state["frame_rate"])
        vector = (_summary(residual) - self._mean) / self._scale
        codes = np.empty((len(residual), len(self._codebooks)), np.uint16)
        for book, codebook in enumerate(self._codebooks):
            codes[:, book] = _nearest(residual, codebook)
            residual -= codebook[codes[:, book]]
        return codes, vector


def fit_codec(
    entries: Sequence[Entry],
    *,
    audio_dir: Path | None,
    sample_rate: int,
    frame_rate: int,
    num_rvq: int,
    codebook_size: int,
    cache_dir: PathLike | None,
) -> FittedCodec:
    """Fit on the training clips, or fetch the cached fit. Runs of all seeds share it."""
    clips: dict[Path, Entry] = {}
    for entry in entries:
        with blaming(entry):
            clips.setdefault(locate_sound(entry, audio_dir), entry)
    rates = {"sample_rate": sample_rate, "frame_rate": frame_rate}

    def build(folder: Path) -> None:
        random, paths = np.random.default_rng(0), list(clips)
        chosen = np.sort(random.permutation(len(paths))[:_MAX_FITTED_CLIPS])
        frames, summaries = [], []
        for path in (paths[at] for at in chosen):
            with blaming(clips[path]):
                spectrum = log_mel(read_sound(path), sample_rate, frame_rate)
            summaries.append(_summary(spectrum))
            frames.append(random.permutation(spectrum)[: _MAX_FITTED_FRAMES // len(chosen)].copy())
        np.savez(
            folder / "codec.npz",
            codebooks=_residual_kmeans(np.concatenate(frames), num_rvq, codebook_size, random),
            vector_mean=np.mean(summaries, 0),
            # A band that is empty in training must not explode when a later clip fills it.
            vector_scale=np.maximum(np.std(summaries, 0), 0.25),
        )

    options = {"version": VERSION, "num_rvq": num_rvq, "codebook_size": codebook_size, **rates}
    folder = cached_folder(
        "audio-codec", sources=clips, options=options, build=build, cache_dir=cache_dir
    )
    with np.load(folder / "codec.npz") as saved:
        tensors = {name: torch.from_numpy(saved[name]) for name in _ARRAYS}
    return FittedCodec({"version": VERSION, **rates, **tensors}, audio_dir)


def _residual_kmeans(
    residual: Floats, num_rvq: int, size: int, random: np.random.Generator
) -> Floats:
    from scipy.cluster.vq import kmeans2

    codebooks = []
    for _ in range(num_rvq):
        # Silence repeats one frame many times, and equal centres would stay equal.
        distinct = np.unique(residual, axis=0)
        centres = distinct[random.choice(len(distinct), size, replace=len(distinct) < size)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "One of the clusters is empty")
            codebook = kmeans2(residual, centres, iter=_KMEANS_ROUNDS, minit="matrix")[0]
        residual = residual - codebook[_nearest(residual, codebook)]
        codebooks.append(codebook)
    return np.array(codebooks, np.float32)
