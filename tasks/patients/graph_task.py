"""What the four graph tasks share: the encoder, the link loss, and whole-graph evaluation."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from evenfeed.datamodules.patients.annotations import Annotations
from evenfeed.datamodules.patients.graph import KnowledgeGraph
from evenfeed.errors import ConfigError, require_choice, require_count
from evenfeed.tasks.base import Task
from evenfeed.tasks.patients.layers import GraphEncoder
from evenfeed.tasks.patients.profiles import profile_embeddings

log = logging.getLogger(__name__)

Presets = dict[str, dict[str, Any]]
_MARGIN = 1.0


def _as_tensor(digest: str) -> Tensor:
    return torch.tensor(list(bytes.fromhex(digest)), dtype=torch.uint8)


@dataclass(kw_only=True, eq=False, repr=False)
class GraphTask(Task):
    """Options left at None come from ``preset``."""

    #: "small", for a CPU, or "shepherd", the paper's model.
    preset: str = "small"
    embedding_dim: int | None = None
    #: The width of a head in each GATv2 layer; by default 16 for each hop of the data.
    widths: Sequence[int] | None = None
    heads: int | None = None
    dropout: float | None = None
    #: Start from embeddings of phenotype profiles, which every layer only adds to.
    residual: bool | None = None
    lr: float | None = None  # type: ignore[assignment]
    weight_decay: float = 0.0

    _presets: ClassVar[Presets] = {
        "small": {"embedding_dim": 128, "heads": 2, "dropout": 0.0, "residual": True},
        "shepherd": {
            "embedding_dim": 2048,
            "widths": [512, 256, 128],
            "heads": 4,
            "dropout": 0.3,
            "residual": False,
        },
    }
    #: The learning rate of profile embeddings, as a share of ``lr``.
    _embedding_lr_scale: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        require_choice("preset", self.preset, GraphTask._presets)
        super().__post_init__()
        for owner in type(self).__mro__:
            for name, value in vars(owner).get("_presets", {}).get(self.preset, {}).items():
                if getattr(self, name) is None:
                    setattr(self, name, value)
        self.graph = KnowledgeGraph.from_state(self.schema["graph"])
        self.encoder = self._build_encoder()
        relations = torch.empty(len(self.graph.relations), self.encoder.width)
        self.relations = nn.Parameter(
            relations.fill_(2.0) if self.residual else nn.init.xavier_uniform_(relations)
        )
        # These travel with the weights, and tell whether they were learnt on the same graph.
        self.register_buffer("node_digest", _as_tensor(self.graph.node_digest))
        self.register_buffer("edge_digest", _as_tensor(self.graph.digest))
        self.register_buffer("is_initialised", torch.tensor(int(not self.residual)))
        self._whole_graph: dict[str, Tensor] = {}

    def _build_encoder(self) -> GraphEncoder:
        hops = self.schema["num_hops"]
        widths = [16] * hops if self.widths is None else self.widths
        if not isinstance(widths, Sequence) or len(widths) != hops:
            raise ConfigError(
                f"model.widths={widths} needs an entry for each of the {hops} hops of data.sizes."
            )
        for count in (self.embedding_dim, self.heads, *widths):
            require_count("model.embedding_dim, heads or widths", count)
        names = ("embedding_dim", "heads", "dropout", "residual")
        options = {name: getattr(self, name) for name in names}
        return GraphEncoder(self.graph.num_nodes, widths=widths, **options)

    @cached_property
    def _is_message(self) -> Any:
        everything = torch.ones(len(self.graph.edge_type), dtype=torch.bool)
        return self.schema.get("message_edges", everything).cpu().numpy()

    @cached_property
    def message_edges(self) -> Tensor:
        return torch.from_numpy(self.graph.edge_index.compress(self._is_message, axis=1))

    @cached_property
    def annotations(self) -> Annotations:
        return Annotations(self.graph, self._is_message)

    def setup(self, stage: str) -> None:
        data: Any = self.trainer.datamodule  # type: ignore[attr-defined]
        if getattr(data, "graph", self.graph).digest != self.graph.digest:
            raise ConfigError(
                "The DataModule's graph is not the model's. Give the DataModule "
                "schema=model.schema, and load the model with schema=datamodule.get_schema()."
            )
        if stage == "fit" and not self.is_initialised:
            weight = self.encoder.embedding.weight
            start = profile_embeddings(
                self.annotations, self.message_edges.numpy(), weight.shape[1]
            )
            weight.data.copy_(start)
            self.get_buffer("is_initialised").fill_(1)

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Take over an encoder that was trained on the same nodes."""
        own = self.state_dict()
        for name in ("node_digest", "encoder.embedding.weight"):
            if name not in weights or weights[name].shape != own[name].shape:
                raise ConfigError("Those weights do not fit. Use the same graph and model options.")
        if not weights["node_digest"].equal(own["node_digest"]):
            raise ConfigError("Those weights were trained on other nodes. Use the same data.root.")
        if self.graph.dropped_claims and not weights["edge_digest"].equal(own["edge_digest"]):
            log.warning(
                "Those weights were trained on other annotations. If they include the evaluated "
                "patients' papers, the scores will be too good: pretrain with data.hold_out_papers."
            )
        super().load_weights({**weights, "edge_digest": own["edge_digest"]})

    def configure_optimizers(self) -> torch.optim.Optimizer:
        table = self.encoder.embedding.weight
        scale = self._embedding_lr_scale if self.residual else 1.0
        others = [part for part in self.parameters() if part is not table]
        # Fusing more than halves a CPU step, but Lightning cannot clip under it in mixed precision.
        fused = self.trainer.precision == "32-true" and self.device.type in ("cpu", "cuda")
        groups: list[dict[str, Any]] = [{"params": [table], "lr_scale": scale}, {"params": others}]
        return torch.optim.AdamW(groups, self.lr or 0, weight_decay=self.weight_decay, fused=fused)

    def all_nodes(self) -> Tensor:
        """Return every node's embedding, computed once for each evaluation."""
        if "nodes" not in self._whole_graph:
            self._whole_graph["nodes"] = self.encoder.whole_graph(self.message_edges)
        return self._whole_graph["nodes"]

    def _forget_embeddings(self) -> None:
        self._whole_graph.clear()

    on_validation_start = on_test_start = on_predict_start = _forget_embeddings
    on_validation_end = on_test_end = on_predict_end = _forget_embeddings

    def link_logits(self, nodes: Tensor, pairs: Tensor, relations: Tensor) -> Tensor:
        """DistMult. An edge's score is the tanh of this."""
        sources, targets = nodes.index_select(0, pairs[0]), nodes.index_select(0, pairs[1])
        return (sources * self.relations.index_select(0, relations) * targets).sum(-1)

    def link_loss(self, nodes: Tensor, batch: Any) -> Tensor:
        borrowers, mask = batch.neg_edge_index[0, batch.neg_mask], batch.neg_mask
        relations = batch.pos_edge_type
        positive = self.link_logits(nodes, batch.pos_edge_index, relations).tanh()
        negative = self.link_logits(nodes, batch.neg_edge_index[:, mask], relations[borrowers])
        hinges = (_MARGIN - positive[borrowers] + negative.tanh()).relu()
        return hinges.sum() / max(len(hinges), 1)
