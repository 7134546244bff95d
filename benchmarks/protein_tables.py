"""Write the published protein splits as plain tables, for the scores in docs/proteins.md.

EVENFEED_TEST_DATA=DATA python -m benchmarks.protein_tables FOLDER
"""

import csv
import gzip
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import real_data
from evenfeed.datamodules.storage.fasta import read_fasta

AVGFP = (
    "SKGEELFTGVVPILVELDGDVNGHKFSVSGEGEGDATYGKLTLKFICTTGKLPVPWPTLVTTLSYGVQCFSRYPDHMKQHDFFKSAMPEGYVQER"
    "TIFFKDDGNYKTRAEVKFEGDTLVNRIELKGIDFKEDGNILGHKLEYNYNSHNVYIMADKQKNGIKVNFKIRHNIEDGSVQLADHYQQNTPIGDG"
    "PVLLPDNHYLSTQSALSKDPNEKRDHMVLLEFVTAAGITHGMDELYK"
)

#: The table's name, a sequence and its label.
Entry = tuple[str, str, str]


def read_rows(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt") as stream:
        return list(csv.DictReader(stream, delimiter="\t" if ".tsv" in path.suffixes else ","))


def netsurfp(folder: Path) -> Iterator[Entry]:
    sequences = read_fasta(folder / "flip_sequences.fasta.gz")
    sequence_of = {header.split()[0]: sequence for header, sequence in sequences}
    for header, states in read_fasta(folder / "flip_sampled.fasta.gz"):
        if "SET=train" in header:
            split = "valid" if "VALIDATION=True" in header else "train"
            yield f"secondary_structure/{split}", sequence_of[header.split()[0]], states
    for row in read_rows(folder / "secondary_structure.test.csv.gz"):
        yield "secondary_structure/cb513", row["seq"], row["label"]


def _fluorescence(folder: Path) -> Iterator[Entry]:
    splits = {
        row["variant"]: row["split"] for row in read_rows(folder / "derived_tape_split.tsv.gz")
    }
    for row in read_rows(folder / "avgfp.tsv.gz"):
        residues = list(AVGFP)
        for mutation in row["variant"].split(","):
            residues[int(mutation[1:-1])] = mutation[-1].strip("*")  # TAPE deletes a stop
        yield f"fluorescence/{splits[row['variant']]}", "".join(residues), row["score"]


def entries(data: Path) -> Iterator[Entry]:
    yield from netsurfp(data / "secondary_structure")
    yield from _fluorescence(data / "fluorescence")
    for task in ("stability", "remote_homology"):
        for split in ("train", "valid", "test"):
            for row in read_rows(data / task / f"{task}.{split}.csv.gz"):
                yield f"{task}/{split}", row["seq"], row["label"]


def main(output: str) -> None:
    tables = defaultdict(list)
    for name, sequence, label in entries(real_data() / "proteins"):
        tables[name].append(f"{sequence},{label}\n")
    for name, lines in tables.items():
        path = Path(output) / f"{name}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("sequence,label\n" + "".join(lines))
        print(f"{path}: {len(lines):,} records")


if __name__ == "__main__":
    main(*sys.argv[1:])
