"""Trials that may fail, and the summary of a sweep."""

import json
import math
import os
import statistics
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from evenfeed.errors import EvenfeedError

_TRIAL_FILE = "trial.json"
_SUMMARY_FILE = "sweep.csv"

Trial = dict[str, Any]


def trial(run: Callable[[], float | None]) -> float | None:
    """Run one trial and record how it ended. Optuna sets None aside, but crashes on NaN."""
    hydra = HydraConfig.get()
    pairs = (word.lstrip("+").partition("=") for word in hydra.overrides.task)
    record: Trial = {"options": {key: value for key, _, value in pairs}, "error": None}
    objective = None
    try:
        objective = run()
    except Exception as error:
        is_expected = isinstance(error, EvenfeedError)
        record["error"] = str(error) if is_expected else traceback.format_exc()
        print(f"Trial {hydra.job.num} failed: {record['error']}", file=sys.stderr)
    folder = Path(hydra.runtime.output_dir)
    (folder / _TRIAL_FILE).write_text(json.dumps(record, indent=2), encoding="utf-8")
    return None if objective is None or math.isnan(objective) else objective


class SweepSummary(Callback):
    """Ends a sweep with one table and one CSV. It reads files, as trials may run elsewhere."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ:
            sys.exit(
                "Error: under torchrun every rank would run a sweep of its own. Start the sweep "
                "without torchrun and set trainer.devices, or use sweep=slurm."
            )
        self._folder = Path(config.hydra.sweep.dir)
        self._folder.mkdir(parents=True, exist_ok=True)
        # Dated by the disk's own clock, to tell this sweep's trials from earlier ones there.
        (self._folder / _SUMMARY_FILE).touch()
        self._started = (self._folder / _SUMMARY_FILE).stat().st_mtime_ns

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        from evenfeed.cli import console
        from evenfeed.datamodules.storage.spreadsheet import write_csv

        files = [
            f for f in self._folder.rglob(_TRIAL_FILE) if f.stat().st_mtime_ns >= self._started
        ]
        files.sort(key=lambda file: (len(str(file)), file))
        trials = [_read_trial(file) for file in files]
        rows = summarise(trials)
        write_csv(rows, self._folder / _SUMMARY_FILE)
        header = list(rows[0]) if rows else []
        console.show_table("Sweep", header, [list(row.values()) for row in rows])
        failed = [str(file.parent) for file, one in zip(files, trials, strict=True) if one["error"]]
        if failed:
            console.say(f"Failed, see {_TRIAL_FILE} in: {', '.join(failed)}", style="yellow")
        console.say(f"The summary is {self._folder / _SUMMARY_FILE}")
        if len(failed) == len(trials):
            sys.exit("Error: every trial failed.")


def _read_trial(file: Path) -> Trial:
    def read(name: str) -> Any:
        path = file.with_name(name)
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}

    record: Trial = read(_TRIAL_FILE)
    metrics = {} if record["error"] else read("metrics.json")
    return {**record, "metrics": metrics, "sample": bool(read("data.json").get("sample"))}


def summarise(trials: list[Trial]) -> list[dict[str, Any]]:
    """Return a row for each setting and metric, with its mean and deviation over seeds."""
    keys = dict.fromkeys(key for one in trials for key in one["options"] if key != "seed")
    varied = [key for key in keys if len({one["options"].get(key) for one in trials}) > 1]
    groups: defaultdict[tuple[str, ...], list[Trial]] = defaultdict(list)
    for one in trials:
        groups[tuple(one["options"].get(key, "") for key in varied)].append(one)
    rows = []
    for setting, members in groups.items():
        done = [one["metrics"] for one in members if not one["error"]]
        for metric in dict.fromkeys(name for metrics in done for name in metrics) or [""]:
            values = [metrics[metric] for metrics in done if metrics.get(metric) is not None]
            rows.append(
                {
                    **dict(zip(varied, setting, strict=True)),
                    "data": "sample" if any(one["sample"] for one in members) else "",
                    "metric": metric,
                    "mean": statistics.fmean(values) if values else "",
                    "std": statistics.stdev(values) if len(values) > 1 else "",
                    "trials": len(values) if metric else len(done),
                    "failed": len(members) - len(done),
                }
            )
    return rows
