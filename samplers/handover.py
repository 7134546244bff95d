"""Hands batches from a worker to the main process, through shared memory that is used again.

torch opens a new block for every tensor, and touching new pages costs many times more than
making a batch. The receiver copies batches out, so it may keep them for as long as it likes.
"""

import io
import pickle
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import get_worker_info
from torch.utils.data._utils.pin_memory import pin_memory

Block = NDArray[np.uint8]
#: An item's pickle, and where its arrays lie in the block.
_Layout = tuple[bytes, list[tuple[int, int]]]

# A block's first byte tells its worker whether the receiver still needs it.
_FREE, _TAKEN = 0, 1
_HEADER_BYTES = 64
_GROWTH = 1.25
_MIN_NARROWED_VALUES = 4096
_NARROW_TYPES = np.iinfo(np.int8), np.iinfo(np.int16), np.iinfo(np.int32)

_inboxes: "WeakValueDictionary[str, Inbox]" = WeakValueDictionary()


def _widened(values: NDArray[np.integer]) -> Tensor:
    return torch.from_numpy(values.astype(np.int64))


class _TensorPickler(pickle.Pickler):
    """Tokens, masks and labels are int64, but travel in the narrowest type that holds them."""

    def reducer_override(self, value: Any) -> Any:
        is_dense = type(value) is Tensor and value.layout == torch.strided and value.is_cpu
        if not is_dense or value.dtype == torch.bfloat16 or value.requires_grad:
            return NotImplemented
        values = value.numpy(force=True)
        if values.dtype == np.int64 and values.size >= _MIN_NARROWED_VALUES:
            low, high = values.min(), values.max()
            for kind in _NARROW_TYPES:
                if kind.min <= low and high <= kind.max:
                    return _widened, (values.astype(kind.dtype),)
        return torch.from_numpy, (values,)


class Parcel:
    """What arrives of ``Outbox.pack``. Dropping it, read or not, frees its block."""

    def __init__(self, block: Block, layouts: list[_Layout]) -> None:
        self._block, self._layouts = block, layouts

    def __iter__(self) -> Iterator[Any]:
        for structure, spans in self._layouts:
            yield pickle.loads(structure, buffers=[self._block[a:b].copy() for a, b in spans])

    def pin_memory(self) -> list[Any]:
        """torch's loader calls this in its pinning thread."""
        return [pin_memory(item) for item in self]

    def __del__(self) -> None:
        self._block[0] = _FREE


class Inbox:
    """Keeps workers' blocks mapped in the receiving process. It must outlive those workers."""

    def __init__(self) -> None:
        self.name = uuid.uuid4().hex
        #: By worker and by the worker's own number for it.
        self.blocks: dict[tuple[int, int], Block] = {}
        _inboxes[self.name] = self


def _receive(name: str, key: tuple[int, int], new: Tensor | None, layouts: list[_Layout]) -> Any:
    # This runs on unpickling, so it also sees the parcels of a pass that was abandoned.
    if (inbox := _inboxes.get(name)) is None:
        return None
    if new is not None:
        inbox.blocks[key] = new.numpy()
    return Parcel(inbox.blocks[key], layouts)


@dataclass
class _Sent:
    contents: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, self.contents


class Outbox:
    """Made beside its inbox, and used only by workers, each of which has its own copy."""

    def __init__(self, inbox: Inbox) -> None:
        self._address = inbox.name
        self._blocks: list[Block] = []
        self._unsent: dict[int, Tensor] = {}
        self._largest = _HEADER_BYTES

    def pack(self, items: Iterable[Any]) -> object:
        """Store each item as it is made. Sent through torch's queue, the result is a ``Parcel``."""
        free = (at for at, block in enumerate(self._blocks) if block[0] == _FREE)
        if (at := next(free, len(self._blocks))) == len(self._blocks):
            self._blocks.append(self._new_block(at))
        used, layouts = _HEADER_BYTES, []
        for item in items:
            buffers: list[pickle.PickleBuffer] = []
            stream, spans = io.BytesIO(), []
            _TensorPickler(stream, protocol=5, buffer_callback=buffers.append).dump(item)
            arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
            block = self._grown(at, used, used + sum(map(len, arrays)))
            for array in arrays:
                spans.append((used, used + len(array)))
                block[used : used + len(array)] = array
                used += len(array)
            layouts.append((stream.getvalue(), spans))
        self._blocks[at][0] = _TAKEN
        worker: Any = get_worker_info()
        return _Sent((self._address, (worker.id, at), self._unsent.pop(at, None), layouts))

    def _grown(self, at: int, used: int, needed: int) -> Block:
        old = self._blocks[at]
        if needed > len(old):
            self._largest = max(self._largest, int(needed * _GROWTH), 2 * used)
            self._blocks[at] = self._new_block(at)
            self._blocks[at][:used] = old[:used]
        return self._blocks[at]

    def _new_block(self, at: int) -> Block:
        # share_memory_() would fill private memory first, and copy it.
        storage = torch.UntypedStorage._new_shared(self._largest)
        self._unsent[at] = torch.empty(0, dtype=torch.uint8).set_(storage)
        return self._unsent[at].numpy()
