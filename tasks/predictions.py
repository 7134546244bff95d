"""Collects predictions from all ranks and writes them in input order."""

from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.datamodules.storage.spreadsheet import write_csv
from evenfeed.tasks.gathering import from_all_ranks

Row = dict[str, Any]


class PredictionWriter(Callback):
    """Writes ``predictions.csv``, given a ``predict_step`` that returns a list of rows.

    A row is a dict with the ``record_index`` that the batch gave it.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self._rows: list[Row] = []

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self._rows += outputs

    def on_predict_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        gathered, self._rows = from_all_ranks(self._rows), []
        if not trainer.is_global_zero:
            return
        loader: Any = trainer.predict_dataloaders
        rows = []
        for row in sorted(gathered, key=lambda row: int(row["record_index"])):
            index = int(row.pop("record_index"))
            name = row["id"] if "id" in row else loader.dataset.record_id(index)
            rows.append({"id": name, **row, **loader.dataset.record_details(index)})
        self.folder.mkdir(parents=True, exist_ok=True)
        write: Any = getattr(pl_module, "write_predictions", None)
        if write:
            write(rows, self.folder)
        else:
            write_csv(rows, self.folder / "predictions.csv")
