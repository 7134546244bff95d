"""Runs the command line inside the test process, which saves importing Lightning each time."""

import json
import logging
import sys
import warnings
from pathlib import Path
from unittest import mock

from hydra.core.hydra_config import HydraConfig

from evenfeed.cli import main

ROOT = Path(__file__).parents[1]
QUICK = (
    "trainer.max_epochs=1",
    "trainer.limit_train_batches=2",
    "trainer.limit_val_batches=2",
    "trainer.limit_test_batches=2",
)


def evenfeed(output_dir, *overrides):
    """Return the run's metrics. A refusal raises SystemExit with its message."""
    logger = logging.getLogger("evenfeed")
    arguments = ["evenfeed", *map(str, overrides), f"output_dir='{output_dir}'"]
    try:
        with mock.patch.object(sys, "argv", arguments), warnings.catch_warnings():
            main()
    finally:
        logger.handlers, logger.propagate = [], True
        HydraConfig.instance().cfg = None
    metrics = Path(output_dir) / "metrics.json"
    return json.loads(metrics.read_text()) if metrics.exists() else {}
