"""Audio captioning: from sound files or precomputed codes to EnCLAP's batches."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evenfeed.datamodules.audio.audit import audit
from evenfeed.datamodules.audio.dataset import AudioCaptionDataset
from evenfeed.datamodules.audio.features import MAX_CODEBOOK_SIZE, MAX_CODEBOOKS, Featurizer
from evenfeed.datamodules.audio.fitted_codec import FittedCodec, fit_codec
from evenfeed.datamodules.audio.listing import Columns, Listing, read_listing
from evenfeed.datamodules.audio.packing import Shape, pack_split
from evenfeed.datamodules.audio.precomputed import PrecomputedFeatures
from evenfeed.datamodules.audio.pretrained import PretrainedEncoders
from evenfeed.datamodules.audio.vocabulary import CaptionVocabulary
from evenfeed.datamodules.base import FeedDataModule, Role
from evenfeed.datamodules.budget import BudgetedDataModule
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.overlap import Overlap
from evenfeed.datamodules.storage.paths import PathLike, existing, existing_paths, named_by_stem
from evenfeed.errors import ConfigError, DataError, require_count
from evenfeed.samplers.plan import Sampler

SAMPLE = Path(__file__).parent / "samples" / "commands"

_ROOT_TABLES = {"train": "train.csv", "val": "valid.csv", "test": "test.csv"}
_RANGES = {
    "num_rvq": (1, MAX_CODEBOOKS),
    "codebook_size": (2, MAX_CODEBOOK_SIZE),
    "sample_rate": (4000, 96_000),
    "frame_rate": (1, 200),
    "max_frames": (1, 100_000),
    "mask_span": (1, 100_000),
}


@dataclass(kw_only=True, eq=False, repr=False)
class AudioCaptioningDataModule(BudgetedDataModule):
    """Features come from ``codes_dir`` and ``clap_dir``, from ``encodec`` and ``clap``, or else
    from a codec that is fitted to the training clips.
    """

    #: Where a table's paths to sound files start, if not beside the table.
    audio_dir: PathLike | None = None
    #: EnCLAP's two folders of ``.npy`` files.
    codes_dir: PathLike | None = None
    clap_dir: PathLike | None = None
    #: Models that encode sound files, by Hugging Face name or folder.
    encodec: PathLike | None = None
    clap: PathLike | None = None
    encoder_device: str = "cpu"
    #: By default 4 for the fitted codec, 16 for EnCodec, and what precomputed codes have.
    num_rvq: int | None = None
    #: By default 64 for the fitted codec and 1,024 for precomputed codes.
    codebook_size: int | None = None
    #: Of the fitted codec, in samples and in frames a second.
    sample_rate: int = 16_000
    frame_rate: int = 25
    #: A BART tokenizer, by name or folder. By default one is learnt from the training captions.
    tokenizer: PathLike | None = None
    max_frames: int = 1021
    mask_rate: float = 0.15
    mask_span: int = 10
    path_column: str | None = None
    caption_column: str | None = None
    id_column: str | None = None
    split_column: str | None = None

    sample_description = "12 spoken commands in 30 voices, synthesised with eSpeak NG"
    default_batch_size = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, (lowest, highest) in _RANGES.items():
            value = getattr(self, option)
            if value is None and option not in ("num_rvq", "codebook_size"):
                raise ConfigError(f"{option} needs a value from {lowest:,} to {highest:,}.")
            require_count(option, value, minimum=lowest)
            if (value or 0) > highest:
                raise ConfigError(f"{option}={value} is too large. Use at most {highest:,}.")
        if not isinstance(self.mask_rate, int | float) or not 0 <= self.mask_rate <= 1:
            raise ConfigError(f"mask_rate={self.mask_rate!r} must be a number from 0 to 1.")
        for first, second in (("codes_dir", "clap_dir"), ("encodec", "clap")):
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise ConfigError(f"data.{first} and data.{second} go together. Set both.")

    def overlaps(self, *, thorough: bool = False) -> list[Overlap]:
        splits: Any = self.splits()
        return audit(splits, thorough=thorough)

    def _sampler(self, dataset: Any, role: Role) -> Sampler:
        # No default budget suits clips of both 10 and 1,000 frames: one that holds a few long
        # clips leaves short ones too few steps to learn.
        if self.max_tokens:
            return super()._sampler(dataset, role)
        return FeedDataModule._sampler(self, dataset, role)

    def _open(self, role: Role) -> dict[str, BatchDataset]:
        return {name: self._dataset(each, role) for name, each in self._listings(role).items()}

    def _tables(self, role: Role) -> dict[str, list[Path]]:
        if (own := getattr(self, role)) is not None:
            if role == "test":
                return {name: [path] for name, path in named_by_stem(own).items()}
            return {role: existing_paths(own)}
        if self.root is not None:
            path = existing(self.root) / _ROOT_TABLES[role]
            if role == "train" or path.exists():
                return {role: [existing(path)]}
            self._warn_once(f"There is no {role} split: {path} is absent.")
        if not self.uses_sample:
            return {}
        if self.codes_dir or self.audio_dir:
            raise ConfigError("A folder of clips needs a table of captions. Set data.train=FILE.")
        return {"sample": [SAMPLE / _ROOT_TABLES[role]]}

    def _read(self, files: list[Path], role: Role) -> Listing:
        columns = Columns(
            path=self.path_column,
            caption=self.caption_column,
            id=self.id_column,
            split=self.split_column,
        )
        return read_listing(files, columns, role=role)

    @cached_property
    def _training_rows(self) -> dict[str, Listing]:
        """The training tables, with the rows that a split column gives to other roles."""
        return {name: self._read(files, "train") for name, files in self._tables("train").items()}

    def _listings(self, role: Role) -> dict[str, Listing]:
        if role != "train" and (tables := self._tables(role)):
            return {name: self._read(files, role) for name, files in tables.items()}
        listings = {}
        for name, whole in self._training_rows.items():
            part = Listing(whole.files, [e for e in whole.entries if (e.role or "train") == role])
            if role == "train":
                listings[name] = part
                marked = [entry.role for entry in whole.entries]
                part.left_out = [
                    f"{marked.count(other):,} row(s) marked {other} are left out, as another "
                    f"file is the {other} split."
                    for other in ("val", "test")
                    if other in marked and self._tables(other)
                ]
            elif part.entries:
                listings[role] = part
        return listings

    def _training_listing(self) -> Listing:
        for listing in self._listings("train").values():
            return _nonempty(listing, "train")
        raise ConfigError("There is no train data. Set data.train=FILE, or use a checkpoint.")

    def _dataset(self, listing: Listing, role: Role) -> AudioCaptionDataset:
        if self.strict and listing.left_out:
            raise DataError(f"{listing.left_out[0]} Remove them, or set data.strict=false.")
        featurizer = self._featurizer(_nonempty(listing, role))
        packed = pack_split(
            listing.entries,
            featurizer,
            shape=self._expected_shape(role),
            vocabulary=self._vocabulary if role == "train" else None,
            cache_dir=self.cache_dir,
        )
        return AudioCaptionDataset(
            packed=packed,
            files=[str(path) for path in listing.files],
            role=role,
            codebook_size=featurizer.codebook_size,
            max_frames=self.max_frames,
            mask_rate=self.mask_rate,
            mask_span=self.mask_span,
            seed=self.seed,
            left_out=listing.left_out,
        )

    def _expected_shape(self, role: Role) -> Shape:
        if self.schema is None and (role == "train" or not self._datasets.get("train")):
            return Shape(self.num_rvq)
        schema = self.get_schema()
        return Shape(schema["num_rvq"], schema["vector_width"])

    def _featurizer(self, listing: Listing) -> Featurizer:
        # A model that learnt from precomputed codes may be given sound files and the encoders.
        names_arrays = listing.entries[0].path.lower().endswith(".npy")
        featurizer: Featurizer
        if self.codes_dir and self.clap_dir and (names_arrays or not self.encodec):
            size = self.codebook_size or (self.schema or {}).get("codebook_size", 1024)
            folders = existing(self.codes_dir), existing(self.clap_dir)
            featurizer = PrecomputedFeatures(*folders, codebook_size=size)
        elif self.encodec:
            featurizer = self._pretrained_encoders()
        else:
            featurizer = self._fitted_codec
        if self.schema is not None:
            _check_fits(featurizer, self.schema)
        return featurizer

    def _audio_dir(self) -> Path | None:
        # It need not exist: a checkpoint hands on the folder of its training clips.
        return Path(self.audio_dir).expanduser() if self.audio_dir else None

    def _pretrained_encoders(self) -> PretrainedEncoders:
        """Return new ones for each split, so that their weights are not kept during training."""
        return PretrainedEncoders(
            self.encodec or "",
            self.clap or "",
            num_rvq=self.num_rvq or (self.schema or {}).get("num_rvq", 16),
            device=self.encoder_device,
            audio_dir=self._audio_dir(),
        )

    @cached_property
    def _fitted_codec(self) -> FittedCodec:
        if self.schema is None:
            return fit_codec(
                self._training_listing().entries,
                audio_dir=self._audio_dir(),
                sample_rate=self.sample_rate,
                frame_rate=self.frame_rate,
                num_rvq=self.num_rvq or 4,
                codebook_size=self.codebook_size or 64,
                cache_dir=self.cache_dir,
            )
        if self.schema["fitted_codec"] is None:
            raise ConfigError(
                "The model learnt from codes and CLAP vectors. Set data.encodec and data.clap, or "
                "data.codes_dir and data.clap_dir."
            )
        return FittedCodec(self.schema["fitted_codec"], self._audio_dir())

    @cached_property
    def _vocabulary_definition(self) -> str:
        if self.schema is not None:
            return str(self.schema["tokenizer"])
        if self.tokenizer is not None:
            return CaptionVocabulary.pretrained(self.tokenizer).definition
        captions = (text for entry in self._training_listing().entries for text in entry.captions)
        return CaptionVocabulary.learn(captions).definition

    @property
    def _vocabulary(self) -> CaptionVocabulary:
        return CaptionVocabulary(self._vocabulary_definition)

    def _learn_schema(self) -> dict[str, Any]:
        training: Any = next(iter(self._required("train").values()))
        clips, records, _ = training.packed
        return {
            "num_rvq": clips["codes"].shape[1],
            "codebook_size": training.codebook_size,
            "vector_width": clips["vector"].shape[1],
            "max_frames": self.max_frames,
            "longest_caption": int(records.lengths("tokens").max()),
            "tokenizer": self._vocabulary_definition,
            "fitted_codec": None if self.codes_dir or self.encodec else self._fitted_codec.state,
        }


def _nonempty(listing: Listing, role: Role) -> Listing:
    if not listing.entries:
        raise DataError(
            f"{', '.join(map(str, listing.files))}: there are no clips for {role}. "
            f"{' '.join([*listing.left_out, 'Check the path and its content.'])}"
        )
    return listing


def _check_fits(featurizer: Featurizer, schema: dict[str, Any]) -> None:
    if schema["fitted_codec"] is not None and not isinstance(featurizer, FittedCodec):
        raise ConfigError(
            "The model learnt from its own fitted codec, and other codes mean nothing to it. Give "
            "it sound files, without data.encodec or data.codes_dir."
        )
    if featurizer.codebook_size != schema["codebook_size"]:
        raise ConfigError(
            f"The model learnt from codebooks of {schema['codebook_size']} entries, but these have "
            f"{featurizer.codebook_size}. Use the encoder that it was trained with."
        )
