"""Protein datasets with TAPE's batches. Importing this registers their tasks."""

from evenfeed.datamodules.proteins import (  # noqa: F401
    contacts,
    corpora,
    embed,
    properties,
    secondary_structure,
    trrosetta,
)
