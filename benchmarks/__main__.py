"""Run benchmarks and put their rows into the table of docs/benchmarks.md.

python -m benchmarks            all that this environment can run
python -m benchmarks plans      only bench_plans.py
"""

import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/benchmarks.md"
NEEDS_SPARSE_ENVIRONMENT = {"graphs"}
_HEADER = ["| benchmark | what | result | measured | floor |", "|---|---|---|---|---|"]
_TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)


def _hardware() -> str:
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text() if cpu_info.exists() else "")
    return f"Measured on {os.cpu_count()} cores of {model[1] if model else 'an unnamed CPU'}."


def _run(name: str) -> None:
    rows = []
    for result in importlib.import_module(f"benchmarks.bench_{name}").run():
        rows.append(
            f"| {name} | {result.what} | {result.result} | {result.detail} | {result.floor} |"
        )
        print(rows[-1], flush=True)
    page = PAGE.read_text(encoding="utf-8")
    old = re.findall(r"^\| .*", _TABLE.findall(page)[0], re.MULTILINE)[1:]
    rows += [row for row in old if not row.startswith(f"| {name} |")]
    rows.sort(key=lambda row: row.split("|")[1])
    table = "\n".join([_hardware(), "", *_HEADER, *rows, ""])
    PAGE.write_text(_TABLE.sub(lambda _: table, page), encoding="utf-8")


def main(names: list[str]) -> None:
    if len(names) == 1:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["EVENFEED_CACHE_DIR"] = cache
            _run(names[0])
        return
    every = {path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py")}
    # A process for each, so that none inherits another's memory or thread settings.
    for name in names or sorted(every - NEEDS_SPARSE_ENVIRONMENT):
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
