"""Pretrained models, by Hugging Face name or by folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evenfeed.datamodules.storage.paths import PathLike, existing
from evenfeed.errors import ConfigError


def local_name(name: PathLike) -> str:
    return str(Path(name).expanduser())


@contextmanager
def loading(option: str, name: PathLike) -> Iterator[None]:
    """Turn whatever goes wrong into a message that names the option."""
    try:
        yield
    # The hub's client, safetensors and tokenizers share no narrower base class.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise ConfigError(
            f"{option}={name} could not be loaded ({reason}). Give a name on Hugging Face that "
            "this machine can download, or a folder written by save_pretrained."
        ) from error


def model_file(option: str, name: PathLike, file: str) -> Path:
    """Return one file of a model. If downloaded, its folder is named after the revision."""
    from huggingface_hub import hf_hub_download

    with loading(option, name):
        if Path(local_name(name)).is_dir():
            return existing(Path(name) / file)
        return Path(hf_hub_download(str(name), file))


def load_pretrained(option: str, name: PathLike, kind: Any) -> Any:
    """Load a transformers class, refusing another architecture, which would be left random."""
    import torch
    from transformers import AutoConfig

    with loading(option, name):
        found = AutoConfig.from_pretrained(local_name(name), trust_remote_code=False).model_type
        if found != kind.config_class.model_type:
            raise ValueError(f"it is a {found} model, not {kind.config_class.model_type}")
        return kind.from_pretrained(local_name(name), dtype=torch.float32)
