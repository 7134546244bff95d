"""FASTA files, streamed."""

from collections.abc import Iterator
from pathlib import Path

from Bio.SeqIO.FastaIO import SimpleFastaParser

from evenfeed.datamodules.storage.paths import open_text

FASTA_SUFFIXES = (".fasta", ".fa", ".fna", ".ffn", ".faa", ".frn")


def read_fasta(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each record's header and its text."""
    with open_text(path) as stream:
        yield from SimpleFastaParser(line for line in stream if not line.startswith((";", "#")))
