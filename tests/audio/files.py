"""Small inputs in the real formats."""

import csv

import numpy as np
import soundfile


def write_table(path, *rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_codes(folder, arrays, width=512):
    """Write EnCLAP's layout, and return the options that read it."""
    random = np.random.default_rng(0)
    names = [f"set a/clip, {number}.npy" for number in range(len(arrays))]
    for name, codes in zip(names, arrays, strict=True):
        for kind, array in (("codes", codes), ("clap", random.normal(size=width))):
            (folder / kind / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(folder / kind / name, array)
    rows = [(name, f"sound number {number}") for number, name in enumerate(names)]
    table = write_table(folder / "train.csv", ("file_path", "caption"), *rows)
    return {"train": table, "codes_dir": folder / "codes", "clap_dir": folder / "clap"}


def random_codes(*frames, num_rvq=16):
    random = np.random.default_rng(len(frames))
    return [random.integers(0, 1024, (count, num_rvq)) for count in frames]


def tone(pitch, seconds=0.5, rate=16_000):
    """A swelling note with overtones."""
    times = np.arange(round(seconds * rate)) / rate
    partials = sum(np.sin(2 * np.pi * pitch * n * times) / n for n in (1, 2, 3))
    return 0.4 * partials * np.linspace(0.1, 1, len(times))


def write_tones(folder, pitches=(200, 300, 450, 700, 900, 1100), name="train.csv"):
    folder.mkdir(exist_ok=True)
    for pitch in pitches:
        soundfile.write(folder / f"{pitch}.wav", tone(pitch), 16_000)
    rows = [(f"{pitch}.wav", "a low tone" if pitch < 500 else "a high tone") for pitch in pitches]
    return write_table(folder / name, ("file_path", "caption"), *rows)


def only(data, role):
    (dataset,) = data.datasets(role).values()
    return dataset


def whole(dataset, epoch=0):
    return dataset.batch(np.arange(len(dataset)), epoch=epoch)
