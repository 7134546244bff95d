"""Jet tagging: one class for each jet."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from evenfeed.datamodules.events.datamodule import SAMPLES, ShardedFilesDataModule
from evenfeed.errors import ConfigError


@dataclass(kw_only=True, eq=False, repr=False)
class JetTaggingDataModule(ShardedFilesDataModule):
    """Without a ``config``, files must have the columns of the bundled sample."""

    default_batch_size: ClassVar[int] = 64
    default_config: ClassVar[Path | None] = SAMPLES / "jets.yaml"

    def _learn_schema(self) -> dict[str, Any]:
        training: Any = next(iter(self._required("train").values()))
        if not training.inputs:
            raise ConfigError("Jet tagging needs inputs. Add them to the data YAML.")
        inputs, labels, _ = training.batch([0])
        described = {
            name: {
                "shape": list(inputs[name].shape[1:]),
                "length": group.length,
                # Where rows are repeated, padding cannot be told from particles.
                "fills": None if group.wraps else [variable.fill for variable in group.variables],
            }
            for name, group in training.inputs.items()
        }
        classes = self._class_names(training.labels() or {})
        own = {"inputs": described, "label": next(iter(labels)), "classes": classes}
        return {**super()._learn_schema(), **own}

    def _class_names(self, counts: dict[str, int]) -> list[str]:
        if self._config.classes:
            short = [name.removeprefix("label_") for name in counts]
            names = short if len({name.lower() for name in short}) == len(short) else list(counts)
        else:
            numbers = [int(name) for name in counts]
            names = (
                [str(n) for n in range(max(numbers) + 1)] if min(numbers, default=-1) >= 0 else []
            )
        if len(names) < 2:
            raise ConfigError(
                "Jet tagging needs two classes or more. Give the data YAML simple labels, or a "
                "custom label that holds whole numbers from 0."
            )
        return names
