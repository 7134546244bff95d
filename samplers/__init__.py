"""Which records, in what order, for which rank."""

from evenfeed._lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "batching": ["FixedSizeSampler", "TokenBudgetSampler"],
        "neighbors": ["NeighborSampler"],
        "patients": ["PatientNeighborSampler"],
    },
)
