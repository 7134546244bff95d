"""Groups of related sequences, from a user's cluster file or from MMseqs2."""

import logging
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from evenfeed.datamodules.storage.cache import cached_folder
from evenfeed.datamodules.storage.lines import parse_json, read_lines
from evenfeed.datamodules.storage.paths import PathLike, format_suffix
from evenfeed.datamodules.storage.store import Store
from evenfeed.datamodules.storage.tables import Table, plain_name
from evenfeed.errors import ConfigError, DataError
from evenfeed.samplers.plan import Indices

log = logging.getLogger(__name__)

_MEMBER_COLUMNS = ("id", "member", "name")
_CLUSTER_COLUMNS = ("cluster", "representative", "family", "group")
# Connected components of one all-against-all search. MMseqs2's default, greedy clusters leave
# similar pairs in different clusters, and so on both sides of a split.
_MMSEQS_OPTIONS = (
    *("--cluster-mode", "1", "--single-step-clustering", "1", "--max-iterations", "1000000"),
    *("-c", "0.5", "-s", "6", "--alignment-mode", "3", "--dbtype", "1", "-v", "1"),
)


def _members(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each id with its cluster."""
    suffix = format_suffix(path)
    if suffix == ".json":
        mapping = parse_json("".join(read_lines(path)), str(path))
        if not isinstance(mapping, dict):
            raise DataError(f'{path} must map ids to clusters, as in {{"P1": "kinase"}}.')
        yield from ((name, str(cluster)) for name, cluster in mapping.items())
    elif suffix == ".clstr":  # CD-HIT
        cluster = ""
        for line in read_lines(path):
            if line.startswith(">"):
                cluster = line
            elif ">" in line:
                yield line.partition(">")[2].rpartition("...")[0], cluster
    else:
        yield from _table_members(Table(path, expected=_MEMBER_COLUMNS + _CLUSTER_COLUMNS))


def _table_members(table: Table) -> Iterator[tuple[str, str]]:
    rows: Iterator[list[str]] = (cells for _, cells in table)
    member, cluster = table.find(_MEMBER_COLUMNS), table.find(_CLUSTER_COLUMNS)
    if member is None and cluster is None and len(table.columns) == 2:  # MMseqs2 has no header
        member, cluster, rows = 1, 0, chain([table.columns], rows)
    if member is None:
        member = table.require(_MEMBER_COLUMNS, remedy="Name the column of ids so.")
    if cluster is None:
        like = [name for name in table.columns if plain_name(name).startswith("cluster")]
        names = like if len(like) == 1 else _CLUSTER_COLUMNS
        cluster = table.require(names, remedy="Name the column of clusters so.")
    return ((cells[member], cells[cluster]) for cells in rows if cells[cluster])


def _joined(equal: Indices, records: list[int], clusters: list[int]) -> Indices:
    """Return groups in which both equal sequences and members of a cluster stay together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first = int(equal.max()) + 1
    size = first + max(clusters) + 1
    ends = equal[records], first + np.array(clusters)
    graph = coo_array((np.ones(len(records), bool), ends), shape=(size, size))
    groups: Indices = connected_components(graph, directed=False)[1][equal].astype(np.int64)
    return groups


def from_cluster_file(store: Store, equal: Indices, path: Path) -> Indices:
    numbers: dict[str, int] = {}
    clusters_of: dict[str, list[int]] = {}
    for name, cluster in _members(path):
        clusters_of.setdefault(name, []).append(numbers.setdefault(cluster, len(numbers)))
    records: list[int] = []
    clusters: list[int] = []
    absent = []
    for row in range(len(equal)):
        name = store.text("id", row)
        # MMseqs2 shortens sp|P12345|NAME to its accession.
        found = clusters_of.get(name) or clusters_of.get("".join(name.split("|")[1:2]) or name)
        records += [row] * len(found or ())
        clusters += found or ()
        if not found:
            absent.append(name)
    if absent:
        raise DataError(
            f"{path} has no cluster for {len(absent):,} record(s), such as {absent[0]!r}. Add "
            "them, or set data.id_column to the column that holds the file's ids."
        )
    return _joined(equal, records, clusters)


def by_identity(
    store: Store, equal: Indices, min_identity: float, cache_dir: PathLike | None
) -> Indices:
    """Group sequences that are linked by alignments of at least ``min_identity``."""
    distinct = np.unique(equal, return_index=True)[1]

    def build(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            with Path(scratch, "in.fasta").open("wb") as fasta:
                for number, row in enumerate(distinct):
                    fasta.write(b">%d\n%s\n" % (number, store.row("residues", row).tobytes()))
            _run_mmseqs(scratch, len(distinct), min_identity)
            pairs = np.loadtxt(Path(scratch, "out_cluster.tsv"), np.int64, ndmin=2)
        representatives = np.arange(len(distinct))
        representatives[pairs[:, 1]] = pairs[:, 0]
        np.save(folder / "representatives.npy", representatives)

    options = {"data": store.fingerprint, "identity": min_identity, "mmseqs": _MMSEQS_OPTIONS}
    folder = cached_folder(
        "clusters", sources=[], options=options, build=build, cache_dir=cache_dir
    )
    groups: Indices = np.load(folder / "representatives.npy")[equal]
    return groups


def _run_mmseqs(folder: str, count: int, min_identity: float) -> None:
    program = shutil.which("mmseqs")
    if program is None:
        raise ConfigError(
            "data.split=identity needs MMseqs2, and mmseqs is not on the PATH. Install it "
            "(apt install mmseqs2, or conda install -c conda-forge mmseqs2), or give clusters "
            "made elsewhere as data.cluster_file."
        )
    log.info("Clustering %s sequences with MMseqs2.", f"{count:,}")
    files = ("in.fasta", "out", "tmp")
    command = [program, "easy-cluster", *files, "--min-seq-id", str(min_identity)]
    done = subprocess.run(
        [*command, *_MMSEQS_OPTIONS], cwd=folder, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        said = " ".join((done.stdout + done.stderr).split())[-300:]
        raise DataError(
            f"MMseqs2 failed with status {done.returncode} ({said}). Give clusters made "
            "elsewhere as data.cluster_file, or choose another data.split."
        )
