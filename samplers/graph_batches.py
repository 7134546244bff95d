"""What the graph samplers yield."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from torch import Tensor


def _moved(hop: Any, move: Callable[[Any], Any]) -> Any:
    *parts, size = hop
    return type(hop)(*(None if part is None else move(part) for part in parts), size)


class Hop(NamedTuple):
    """Edges from ``size[0]`` sources to the first ``size[1]`` of them."""

    #: 2 x e, or a transposed ``SparseTensor`` if the graph was given as one.
    edge_index: Any
    e_id: Tensor | None
    size: tuple[int, int]

    def to(self, *args: Any, **kwargs: Any) -> "Hop":
        return _moved(self, lambda part: part.to(*args, **kwargs))


class TypedHop(NamedTuple):
    edge_index: Any
    e_id: Tensor | None
    edge_type: Tensor
    size: tuple[int, int]

    def to(self, *args: Any, **kwargs: Any) -> "TypedHop":
        return _moved(self, lambda part: part.to(*args, **kwargs))


@dataclass(eq=False)
class LinkBatch:
    """Unpacks as ``batch_size, n_id, adjs``. Pairs are positions in ``n_id``.

    It is no tuple, as torch and Lightning would rebuild one without the other attributes.
    """

    batch_size: int
    n_id: Tensor
    adjs: list[Any]
    pos_edge_index: Tensor
    pos_edge_type: Tensor
    pos_mask: Tensor
    neg_edge_index: Tensor
    neg_mask: Tensor

    def __iter__(self) -> Iterator[Any]:
        return iter((self.batch_size, self.n_id, self.adjs))

    def __len__(self) -> int:
        return 3

    def __getitem__(self, index: int | slice) -> Any:
        return tuple(self)[index]

    def to(self, *args: Any, **kwargs: Any) -> "LinkBatch":
        return self._map(lambda part: part.to(*args, **kwargs))

    def pin_memory(self) -> "LinkBatch":
        return self._map(lambda part: part.pin_memory())

    def _map(self, move: Callable[[Any], Any]) -> "LinkBatch":
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        tensors = {name: move(part) for name, part in parts.items() if isinstance(part, Tensor)}
        return replace(self, adjs=[_moved(hop, move) for hop in self.adjs], **tensors)
