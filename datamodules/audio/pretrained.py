"""EnCodec's codes and CLAP's vector, through transformers."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evenfeed.datamodules.audio.sound import Sound, SoundEncoder
from evenfeed.datamodules.storage import hub
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.errors import ConfigError


class PretrainedEncoders(SoundEncoder):
    """Loads its models only if a clip is missing from the cache."""

    def __init__(
        self,
        encodec: PathLike,
        clap: PathLike,
        *,
        num_rvq: int,
        device: str = "cpu",
        audio_dir: Path | None = None,
    ) -> None:
        super().__init__(audio_dir)
        self._names = {"data.encodec": encodec, "data.clap": clap}
        self._configs = [hub.model_file(*named, "config.json") for named in self._names.items()]
        self._num_rvq, self._device = num_rvq, device

    @property
    def codebook_size(self) -> int:
        return int(json.loads(self._configs[0].read_bytes()).get("codebook_size", 1024))

    @property
    def cache_key(self) -> Any:
        revisions = [config.resolve().name + config.parent.name for config in self._configs]
        return ["pretrained", revisions, self._num_rvq, self._device]

    @property
    def model_files(self) -> list[Path]:
        folders = (Path(hub.local_name(name)) for name in self._names.values())
        return [folder for folder in folders if folder.is_dir()]

    def _load(self, option: str, kind: Any) -> Any:
        model = hub.load_pretrained(option, self._names[option], kind)
        try:
            return model.to(self._device)
        except (RuntimeError, AssertionError) as error:
            raise ConfigError(
                f"data.encoder_device={self._device} cannot be used ({error}). Set it to cpu."
            ) from None

    @cached_property
    def _encodec(self) -> tuple[Any, float]:
        """The model, and its lowest bandwidth that has enough codebooks."""
        from transformers import EncodecModel

        model = self._load("data.encodec", EncodecModel)
        if model.config.chunk_length is not None or model.config.audio_channels != 1:
            raise ConfigError(
                f"data.encodec={self._names['data.encodec']} encodes stereo or overlapping "
                "chunks. Use a mono model, such as facebook/encodec_24khz."
            )
        counts = {
            bandwidth: model.quantizer.get_num_quantizers_for_bandwidth(bandwidth)
            for bandwidth in model.config.target_bandwidths
        }
        if self._num_rvq > max(counts.values()):
            raise ConfigError(
                f"data.num_rvq={self._num_rvq}, but {self._names['data.encodec']} has "
                f"{max(counts.values())} codebooks. Lower data.num_rvq."
            )
        return model, min(width for width, count in counts.items() if count >= self._num_rvq)

    @cached_property
    def _clap(self) -> tuple[Any, Any]:
        from transformers import ClapFeatureExtractor, ClapModel

        model, name = self._load("data.clap", ClapModel), self._names["data.clap"]
        with hub.loading("data.clap", name):
            return model, ClapFeatureExtractor.from_pretrained(hub.local_name(name))

    def encode(self, sound: Sound) -> tuple[NDArray[np.integer], NDArray[np.floating]]:
        # Clips go singly: padding to a neighbour's length would change their last codes.
        (encodec, bandwidth), (clap, extractor) = self._encodec, self._clap
        wave = torch.from_numpy(sound.at(encodec.config.sampling_rate)).to(self._device)
        rate = extractor.sampling_rate
        with _fixed_numpy_draws():
            inputs = extractor(sound.at(rate), sampling_rate=rate, return_tensors="pt")
        with torch.inference_mode():
            codes = encodec.encode(wave[None, None], bandwidth=bandwidth).audio_codes
            pooled = clap.audio_model(**inputs.to(self._device)).pooler_output
            vector = torch.nn.functional.normalize(clap.audio_projection(pooled), dim=-1)
        return codes[0, 0, : self._num_rvq].T.cpu().numpy(), vector[0].cpu().numpy()


@contextmanager
def _fixed_numpy_draws() -> Iterator[None]:
    """CLAP's extractor crops long clips with numpy's global generator, and takes no other."""
    state = np.random.get_state()
    np.random.seed(0)
    try:
        yield
    finally:
        np.random.set_state(state)
