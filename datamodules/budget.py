"""DataModules whose batches are cut by a token budget."""

from dataclasses import dataclass
from typing import Any, ClassVar

from evenfeed.datamodules.base import FeedDataModule, Role
from evenfeed.errors import ConfigError, require_count
from evenfeed.samplers.batching import TokenBudgetSampler
from evenfeed.samplers.plan import Sampler


@dataclass(kw_only=True, eq=False, repr=False)
class BudgetedDataModule(FeedDataModule):
    """For datasets with ``lengths``. ``batch_size`` alone gives batches of a fixed size."""

    #: Padded tokens in a batch, for each device.
    max_tokens: int | None = None

    default_max_tokens: ClassVar[int] = 4096
    _plan_options = (*FeedDataModule._plan_options, "max_tokens")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("max_tokens", self.max_tokens)

    def _cost_power(self) -> int:
        """Return 2 where a record costs its length squared."""
        return 1

    def _sampler(self, dataset: Any, role: Role) -> Sampler:
        if self.batch_size and not self.max_tokens:
            return super()._sampler(dataset, role)
        lengths, power = dataset.lengths, self._cost_power()
        longest = int(lengths.argmax())
        cost = int(lengths[longest]) ** power
        # Only a budget that the user set is a limit. Elsewhere a long record gets its own batch.
        if self.max_tokens and cost > self.max_tokens and role in ("train", "val"):
            raise ConfigError(
                f"{', '.join(dataset.files)}: record {dataset.record_id(longest)!r} costs {cost} "
                f"tokens but max_tokens={self.max_tokens}. Raise max_tokens or crop long records."
            )
        return TokenBudgetSampler(
            lengths,
            max_tokens=self.max_tokens or self.default_max_tokens,
            batch_size=self.batch_size,
            power=power,
            shuffle=role == "train",
            seed=self.seed,
            allow_oversize=True,
        )
