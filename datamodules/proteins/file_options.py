"""The DataModule options that say how a user's files are read and split."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from evenfeed.datamodules.base import Role
from evenfeed.datamodules.budget import BudgetedDataModule
from evenfeed.datamodules.proteins.fasta_records import compile_header_pattern
from evenfeed.datamodules.proteins.mutations import STOP_RULES, wild_type_sequence
from evenfeed.datamodules.proteins.reading import ReadOptions
from evenfeed.datamodules.proteins.sources import takes_further_files
from evenfeed.datamodules.proteins.splitting import Splitter
from evenfeed.datamodules.storage.paths import PathLike, Paths, existing_paths
from evenfeed.errors import ConfigError, require_choice

_COLUMN_OPTIONS = ("sequence_column", "label_column", "id_column", "mutation_column")


@dataclass(kw_only=True, eq=False, repr=False)
class OwnFilesDataModule(BudgetedDataModule):
    #: Columns, fields or FASTA header keys whose names are not the usual ones.
    sequence_column: str | None = None
    label_column: str | None = None
    id_column: str | None = None
    mutation_column: str | None = None
    #: A regular expression whose group is the label in a FASTA header.
    header_pattern: str | None = None
    #: FASTA files of labels, and of masks of 0 and 1, matched to FASTA records by id.
    label_file: Paths | None = None
    mask_file: Paths | None = None
    #: The sequence, or a FASTA file of it, that a table's mutations apply to.
    wild_type: PathLike | None = None
    #: The number that the mutations give to the wild type's first residue.
    first_position: int = 1
    #: A mutation to a stop: "truncate" the sequence, "delete" that position, or "drop" the record.
    stops: str = "truncate"

    #: How ``train`` is divided: "column", "clusters", "mutations", "identity", "random", "none".
    split: str | None = None
    split_column: str | None = None
    #: A run's ``split.csv``, or any table of ids or sequences with a split column.
    split_file: PathLike | None = None
    cluster_file: PathLike | None = None
    min_identity: float = 0.3
    #: Under ``split="mutations"``, records with more go to test.
    train_mutations: int = 3
    #: By default a tenth each, where that part is drawn.
    val_fraction: float | None = None
    test_fraction: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("stops", self.stops, STOP_RULES)
        if type(self.first_position) is not int:
            raise ConfigError(f"first_position={self.first_position!r} must be a whole number.")
        if self.header_pattern:
            compile_header_pattern(self.header_pattern)
        #: The schema if it is a checkpoint's, and not one that this object learns later.
        self._given_schema: dict[str, Any] = self.schema or {}
        names = (field.name for field in fields(Splitter) if field.init)
        self._splitter = Splitter(**{name: getattr(self, name) for name in names})
        if self._splitter.is_asked_for and self.train is None and not self._given_schema:
            raise ConfigError("The options of a split divide data.train. Set data.train=FILE.")

    def _typed_options(self) -> dict[str, str]:
        """Return the options as text; Hydra makes a number of a column named 2500."""
        values = {name: getattr(self, name) for name in (*_COLUMN_OPTIONS, "wild_type")}
        return {name: str(value) for name, value in values.items() if value is not None}

    @cached_property
    def _inherited_options(self) -> tuple[str, ...]:
        earlier = self._given_schema.get("read", {}).get("options", {})
        typed = self._typed_options()
        return tuple(name for name, value in typed.items() if earlier.get(name) == value)

    @cached_property
    def _wild_type(self) -> str | None:
        if "wild_type" in self._inherited_options:  # its file need not exist any more
            return str(self._given_schema["read"]["wild_type"])
        return None if self.wild_type is None else wild_type_sequence(self.wild_type)

    def _reading_schema(self) -> dict[str, Any]:
        return {"options": self._typed_options(), "wild_type": self._wild_type}

    def _read_options(self, files: Paths, role: Role) -> ReadOptions:
        given: dict[str, Any] = {**self._typed_options(), "wild_type": self._wild_type}
        options = ReadOptions(
            **given,
            header_pattern=self.header_pattern,
            first_position=self.first_position,
            stops=self.stops,
            optional=self._inherited_options,
        )
        if role == "predict":
            return replace(options, label_column=None)
        if files is self.train:
            column = None if self.split_column is None else str(self.split_column)
            options = replace(options, split_column=column, optional=())
            if (self.label_file or self.mask_file) and not self._any_fasta():
                raise ConfigError(
                    "data.label_file and data.mask_file go with sequences in FASTA. A table has "
                    "its labels and its valid_mask in columns."
                )
        return replace(
            options,
            label_file=self._beside(files, self.label_file),
            mask_file=self._beside(files, self.mask_file),
        )

    def _any_fasta(self) -> bool:
        given = [files for files in (self.train, self.val, self.test) if files is not None]
        return any(takes_further_files(path) for files in given for path in existing_paths(files))

    def _beside(self, files: Paths, further: Paths | None) -> tuple[Any, ...]:
        """Only FASTA files take labels and masks from other files."""
        if not further or not any(map(takes_further_files, existing_paths(files))):
            return ()
        return tuple(existing_paths(further))
