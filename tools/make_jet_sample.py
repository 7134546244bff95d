"""Makes the bundled jet sample: python tools/make_jet_sample.py JETS_PYTHIA_FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

TARGET = Path(__file__).parents[1] / "datamodules/events/samples/jets"
JETS_PER_CLASS = {"train": 750, "val": 150, "test": 200}
DROPPED_BITS = 16


def rounded(lists: pa.ListArray) -> pa.ListArray:
    """Zero the low bits of each float, which are noise to a compressor."""
    bits = lists.values.to_numpy().view(np.uint32)
    bits = (bits + (1 << DROPPED_BITS - 1)) >> DROPPED_BITS << DROPPED_BITS
    return pa.ListArray.from_arrays(lists.offsets, bits.view(np.float32))


def main(source: Path) -> None:
    for split, count in JETS_PER_CLASS.items():
        (TARGET / split).mkdir(parents=True, exist_ok=True)
        for name in ("QCD", "Top", "Wqq"):
            files = sorted((source / split).glob(f"{name}_*.parquet"))
            table = pa.concat_tables(map(pq.read_table, files)).take(np.arange(count))
            columns = {key: table[key].combine_chunks() for key in table.column_names}
            lists = [key for key in columns if columns[key].type == pa.list_(pa.float32())]
            pq.write_table(
                pa.table(columns | {key: rounded(columns[key]) for key in lists}),
                TARGET / split / f"{name}.parquet",
                row_group_size=250,
                compression="zstd",
                compression_level=19,
                use_dictionary=False,
                use_byte_stream_split=[f"{key}.list.element" for key in lists],
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
