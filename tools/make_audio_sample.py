"""Synthesise the bundled audio sample. Needs the program espeak-ng.

python tools/make_audio_sample.py datamodules/audio/samples/commands
"""

import csv
import io
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 16_000
COMMANDS = list(product(("go", "look", "turn"), ("left", "right", "up", "down")))
ACCENTS = ("en-us", "en", "en-gb-scotland", "en-gb-x-rp", "en-029")
VARIANTS = (
    *(f"m{number}" for number in range(1, 9)),
    *(f"f{number}" for number in range(1, 6)),
    *("Alex", "Andy", "Annie", "Denis", "Gene", "Lee", "Mario", "Michael", "aunty", "belinda"),
    *("boris", "david", "ed", "linda", "max", "paul", "steph"),
)
#: Voices of each split. No voice is in two.
SPLITS = {"train": 22, "valid": 4, "test": 4}


def speak(text: str, voice: str, random: np.random.Generator) -> np.ndarray:
    speed, pitch = random.integers(140, 200), random.integers(35, 66)
    command = ["espeak-ng", "--stdout", "-z", "-v", voice, "-s", str(speed), "-p", str(pitch), text]
    spoken = subprocess.run(command, capture_output=True, check=True).stdout
    wave, rate = soundfile.read(io.BytesIO(spoken), dtype="float32")
    wave = np.pad(soxr.resample(wave, rate, RATE), random.integers(0, RATE // 10, 2))
    return 0.7 * wave / np.abs(wave).max() + random.normal(0, 0.003, len(wave))


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    voices = iter(enumerate(random.permutation(VARIANTS)))
    (folder / "clips").mkdir(parents=True, exist_ok=True)
    for split, count in SPLITS.items():
        rows = [("file_path", "caption")]
        for number, variant in (next(voices) for _ in range(count)):
            voice = f"{ACCENTS[number % len(ACCENTS)]}+{variant}"
            for verb, direction in COMMANDS:
                name = f"clips/{number:02}_{verb}_{direction}.ogg"
                wave = speak(f"{verb} {direction}", voice, random)
                soundfile.write(folder / name, wave, RATE, subtype="OPUS", compression_level=0.95)
                rows.append((name, f"a voice says {verb} {direction}"))
        with (folder / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
