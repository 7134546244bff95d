"""Make the bundled secondary-structure sample.

    python tools/make_secondary_structure_sample.py chains.tsv.gz

The input lists the chains of ProMod3's structure database with the columns id, cluster30,
sequence and dssp8. One chain is taken from each cluster, so no cluster is in two splits.
"""

import csv
import gzip
import random
import sys
from pathlib import Path

OUTPUT = Path(__file__).parents[1] / "datamodules/proteins/samples/secondary_structure"
SIZES = {"train": 2500, "valid": 250, "test": 250}


def main(chains_file: str) -> None:
    with gzip.open(chains_file, "rt") as stream:
        chains = [
            chain
            for chain in csv.DictReader(stream, delimiter="\t")
            if chain["id"] == chain["cluster30"] and 50 <= len(chain["sequence"]) <= 400
        ]
    random.Random(0).shuffle(chains)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    for split, size in SIZES.items():
        rows = [f"{chain['id']},{chain['sequence']},{chain['dssp8']}\n" for chain in chains[:size]]
        text = "id,sequence,dssp8\n" + "".join(rows)
        (OUTPUT / f"{split}.csv.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
        chains = chains[size:]


if __name__ == "__main__":
    main(*sys.argv[1:])
