"""Store a tiny run that later releases must resume.

    python tools/make_checkpoint_fixture.py tests/core/fixtures/v2

Run it once for each new format version, and never again for an old one. The records are the
first residues of chains from the bundled sample.
"""

import gzip
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
OPTIONS = (
    *("task=secondary_structure", "data.train=chains.csv", "data.max_tokens=128"),
    *("model.width=4", "model.depth=2", "model.dropout=0", "model.warmup_steps=1"),
    *("trainer.max_epochs=2", "logger=csv"),
)


def _train(folder: Path, output: Path, *options: str) -> Path:
    command = [sys.executable, str(ROOT / "train.py"), *OPTIONS, *options, f"output_dir={output}"]
    subprocess.run(command, cwd=folder, check=True)
    return output / "checkpoints/last.ckpt"


def main(target: str) -> None:
    folder = Path(target)
    folder.mkdir(parents=True)
    sample = ROOT / "datamodules/proteins/samples/secondary_structure/valid.csv.gz"
    header, *lines = gzip.decompress(sample.read_bytes()).decode().splitlines()[:41]
    rows = [",".join(cell[: 20 + n] for cell in line.split(",")) for n, line in enumerate(lines)]
    (folder / "chains.csv").write_text("\n".join([header, *rows, ""]))
    with tempfile.TemporaryDirectory() as scratch:
        stopped = _train(folder, Path(scratch, "stopped"), "trainer.max_steps=3")
        shutil.copy(stopped, folder / "mid_epoch.ckpt")
        shutil.copy(Path(scratch, "stopped/split.csv"), folder)
        unbroken = torch.load(_train(folder, Path(scratch, "unbroken")), weights_only=True)
        torch.save(unbroken["state_dict"], folder / "unbroken_weights.pt")


if __name__ == "__main__":
    main(*sys.argv[1:])
