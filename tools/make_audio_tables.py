"""Write the caption tables behind the scores in docs/audio.md. Captions are class names.

python tools/make_audio_tables.py "$EVENFEED_TEST_DATA/audio" tables
"""

import csv
import sys
from collections.abc import Callable
from pathlib import Path

Clip = dict[str, str]


def digit_split(clip: Clip) -> str:
    return "val" if clip["take"] == "12" else clip["split"]


def esc10_split(clip: Clip) -> str:
    return {"4": "val", "5": "test"}.get(clip["fold"], "train")


def write_table(folder: Path, column: str, split: Callable[[Clip], str], table: Path) -> None:
    with (folder / "clips.csv").open(newline="", encoding="utf-8") as file:
        rows = [(folder / clip["file"], clip[column], split(clip)) for clip in csv.DictReader(file)]
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("file_path", "caption", "split"), *rows])


if __name__ == "__main__":
    audio, tables = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    tables.mkdir(parents=True, exist_ok=True)
    write_table(audio / "fsdd", "word", digit_split, tables / "digits.csv")
    write_table(audio / "esc10", "label", esc10_split, tables / "esc10.csv")
