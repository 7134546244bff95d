"""Reads alignments, with trRosetta's geometry where there is one, into a store.

Its columns are ``id``, ``shape`` (rows and columns), ``msa`` (one byte a cell) and ``bins``
(``[L * L, 4]``: distance, omega, theta and phi).
"""

import string
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from evenfeed.datamodules.proteins.coevolution import STATES, Alignment
from evenfeed.datamodules.proteins.fasta_records import aligned_fasta_rows, stockholm_rows
from evenfeed.datamodules.proteins.reading import ReadOptions
from evenfeed.datamodules.proteins.residues import RecordError, as_text, clean_sequence
from evenfeed.datamodules.proteins.sources import read_records
from evenfeed.datamodules.proteins.vocabulary import AMINO_ACIDS
from evenfeed.datamodules.storage.paths import PathLike, existing, format_suffix
from evenfeed.datamodules.storage.store import Store, StoreWriter, cached_store
from evenfeed.errors import DataError

GAP = STATES - 1
GEOMETRY = ("dist", "omega", "theta", "phi")
MAX_COLUMNS = 10_000
MAX_CELLS = 1_000_000_000

_LAYOUT_VERSION = 1
_A3M_SUFFIXES = (".a3m", ".a2m")
_STOCKHOLM_SUFFIXES = (".sto", ".stk", ".sth", ".stockholm")
SUFFIXES = (".npz", ".afa", *_A3M_SUFFIXES, *_STOCKHOLM_SUFFIXES)

_DISTANCE_EDGES = np.arange(4, 41) / 2
_DIHEDRAL_EDGES = np.arange(-165, 181, 15) / 180 * np.pi
_PLANAR_EDGES = np.arange(15, 181, 15) / 180 * np.pi
_EDGES = (_DISTANCE_EDGES, _DIHEDRAL_EDGES, _DIHEDRAL_EDGES, _PLANAR_EDGES)
#: How many values each of ``GEOMETRY`` takes. Angles count from 1, as 0 is for no contact.
BIN_COUNTS = tuple(len(edges) + 1 + (edges is not _DISTANCE_EDGES) for edges in _EDGES)

_STATE_OF_BYTE = np.full(256, GAP, np.uint8)
_STATE_OF_BYTE[list(AMINO_ACIDS.encode())] = range(GAP)
_INSERTIONS = (string.ascii_lowercase + ".\0").encode()


class _Entry(NamedTuple):
    name: str
    msa: Alignment
    bins: NDArray[np.uint8] | None = None
    odd_letters: int = 0
    query_insertions: int = 0


def read_msa(path: PathLike) -> Alignment:
    """Return an a3m, a2m, aligned FASTA or Stockholm file as trRosetta's ``[rows, L]`` matrix.

    Columns are the residues of the first row, less those that a3m and a2m mark as insertions by
    lower case. A letter outside the 20 becomes a gap.
    """
    return _alignment(existing(path)).msa


def as_alignment(msa: Any) -> Alignment:
    """Return a checked byte matrix."""
    values = np.asarray(msa)
    is_matrix = values.ndim == 2 and values.size > 0 and values.dtype.kind in "iuf"
    if not is_matrix or values.min() < 0 or not values.max() <= GAP:
        raise DataError(
            f"An msa of shape {values.shape} and type {values.dtype} is no matrix of numbers from "
            f"0 to {GAP}. Give a row for each sequence, in the order {AMINO_ACIDS} and gap."
        )
    _check_size(*values.shape)
    return np.ascontiguousarray(values, np.uint8)


def _check_size(depth: int, length: int) -> None:
    if length > MAX_COLUMNS or depth * length > MAX_CELLS:
        raise DataError(
            f"The alignment is past the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. "
            "Filter its rows, or divide it into domains."
        )


def _alignment(path: Path) -> _Entry:
    marks_insertions = format_suffix(path) in _A3M_SUFFIXES
    rows = stockholm_rows if format_suffix(path) in _STOCKHOLM_SUFFIXES else aligned_fasta_rows
    cells, length, query_insertions = bytearray(), 0, 0
    for number, (header, text) in enumerate(rows(path), 1):
        if number == 1 and marks_insertions:
            query_insertions = sum(map(str.islower, text))
        row = "".join(text.split()).encode("ascii", "replace").removesuffix(b"*")
        row = row.translate(None, _INSERTIONS) if marks_insertions else row.upper()
        length = length or len(row)
        if len(row) != length or not row:
            raise DataError(
                f"{path}, record {number} ({header[:60]!r}) has {len(row)} aligned columns and "
                f"the first has {length}. Align the sequences; in a3m, insertions are lower case."
            )
        try:
            _check_size(number, length)
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
        cells += row.replace(b".", b"-")
    if not cells[:length].strip(b"-"):
        raise DataError(f"{path} holds no query sequence. Put it first in the alignment.")
    letters = np.frombuffer(cells, np.uint8).reshape(-1, length)
    name = path.name.removesuffix(".gz").rpartition(".")[0]
    entry = _of_letters(name, letters[:, letters[0] != ord("-")])
    return entry._replace(query_insertions=query_insertions)


def _of_letters(name: str, letters: NDArray[np.uint8]) -> _Entry:
    msa = np.ascontiguousarray(_STATE_OF_BYTE[letters])
    return _Entry(name, msa, None, int(np.count_nonzero((msa == GAP) & (letters != ord("-")))))


def _bins(arrays: Mapping[str, Any], length: int) -> NDArray[np.uint8]:
    bins = np.empty((length, length, len(GEOMETRY)), np.uint8)
    for at, (name, edges) in enumerate(zip(GEOMETRY, _EDGES, strict=True)):
        values = arrays[f"{name}6d"]
        if at == 0:
            in_contact = values != 0
        if values.shape != (length, length) or not np.isfinite(values[in_contact]).all():
            raise DataError(f"Its {name}6d must be {length} x {length} finite numbers, like msa.")
        if at > 0 and np.abs(values[in_contact]).max(initial=0) > 2 * np.pi:
            raise DataError(f"Its {name}6d seems to be in degrees. Give radians.")
        bins[..., at] = (np.digitize(values, edges) + (at > 0)) * in_contact
    return bins.reshape(-1, len(GEOMETRY))


def _npz(path: Path, labelled: bool) -> _Entry:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            msa = as_alignment(arrays["msa"])
            return _Entry(path.stem, msa, _bins(arrays, msa.shape[1]) if labelled else None)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except (OSError, ValueError, EOFError, TypeError, KeyError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path} cannot be read ({error}). Save it with numpy.savez, holding msa and, to train "
            "or test, dist6d, omega6d, theta6d and phi6d."
        ) from None


def _single_sequences(path: Path) -> Iterator[_Entry]:
    for place, record in read_records(path, ReadOptions(), label_fields=()):
        try:
            letters = np.frombuffer(clean_sequence(record.get("primary")), np.uint8)
            _check_size(1, len(letters))
            if ord("-") in letters:
                raise RecordError("it has gaps. Name an alignment .a3m, .a2m or .afa")
        except (RecordError, DataError) as error:
            raise DataError(f"{path}, {place}: {str(error).rstrip('.')}.") from None
        yield _of_letters(str(as_text(record["id"])), letters[None])


def _entries(paths: Iterable[Path], labelled: bool) -> Iterator[_Entry]:
    for path in paths:
        if format_suffix(path) == ".npz":
            yield _npz(path, labelled)
        elif labelled:
            raise DataError(
                f"{path} holds no distances and angles. Train and test on trRosetta's npz files; "
                "alignments and sequences go in data.predict."
            )
        elif format_suffix(path) in SUFFIXES:
            yield _alignment(path)
        else:
            yield from _single_sequences(path)


def alignment_store(paths: Sequence[Path], *, labelled: bool, cache_dir: PathLike | None) -> Store:
    def pack(writer: StoreWriter) -> None:
        writer.facts |= {"odd_letters": 0, "query_insertions": 0}
        files = tqdm(
            paths, "Packing alignments", unit=" files", delay=0.5, leave=False, disable=None
        )
        for entry in _entries(files, labelled):
            writer.add_text("id", [entry.name])
            writer.add("shape", np.array([entry.msa.shape], np.int32))
            writer.add_arrays("msa", [entry.msa.ravel()])
            if entry.bins is not None:
                writer.add_arrays("bins", [entry.bins])
            writer.facts["odd_letters"] += entry.odd_letters
            writer.facts["query_insertions"] += entry.query_insertions

    options = {"layout": _LAYOUT_VERSION, "labelled": labelled}
    return cached_store(
        "alignments", sources=paths, options=options, pack=pack, cache_dir=cache_dir
    )
