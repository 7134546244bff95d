"""Neighbour sampling against torch-sparse with torch-cluster, and against pyg-lib.

The graph has 105,000 nodes and 2.2 million directed edges whose ends are drawn with weights that
fall as rank ** -0.75. A batch is 512 sources, one positive for each, and fan-outs 15/10/5 around
all nodes reached so far, with edge ids, on one thread. The peers are called directly on a graph
that is sorted beforehand. Only ours also hides the positives and draws negatives. Before timing,
all three must return the same edges at fan-out -1.

Loading is reading SHEPHERD's two files into an empty cache and building a sampler. Run with
``make bench-sparse``, whose environment has the peers.
"""

import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.harness import Result, median_seconds
from evenfeed.datamodules import PatientDataset, load_graph
from evenfeed.samplers import NeighborSampler, PatientNeighborSampler
from evenfeed.samplers.patient_arrays import NodeLists, PatientArrays
from evenfeed.samplers.subgraphs import SubgraphMaker

NODES, EDGES, SOURCES, SIZES = 105_000, 2_200_000, 512, [15, 10, 5]
KINDS = ("gene/protein", "effect/phenotype", "disease", "pathway", "biological_process")


def heavy_tailed(num_nodes: int, num_edges: int) -> torch.Tensor:
    rng = np.random.default_rng(0)
    weights = rng.permutation(np.arange(1, num_nodes + 1) ** -0.75)
    ends = np.sort(rng.choice(num_nodes, (2, int(num_edges * 0.6)), p=weights / weights.sum()), 0)
    keys = np.unique((ends[0] * num_nodes + ends[1])[ends[0] != ends[1]])
    pairs = np.stack(np.divmod(rng.permutation(keys)[: num_edges // 2], num_nodes))
    return torch.from_numpy(np.hstack([pairs, pairs[::-1]]))


class Peers:
    def __init__(self, edges: torch.Tensor) -> None:
        import pyg_lib
        import torch_cluster
        from torch_sparse import SparseTensor

        self._walk, self._pyg_lib = torch_cluster.random_walk, pyg_lib.sampler
        ids = torch.arange(edges.shape[1])
        self._matrix = SparseTensor(
            row=edges[1], col=edges[0], value=ids, sparse_sizes=(NODES,) * 2
        )

    def sparse_batch(self, sources: torch.Tensor) -> Any:
        rows, columns, _ = self._matrix.coo()
        targets = self._walk(rows, columns, sources, 1, coalesced=False, num_nodes=NODES)[:, 1]
        return self.sparse_hops(torch.cat([sources, targets]), SIZES)

    def sparse_hops(self, nodes: torch.Tensor, sizes: list[int]) -> list[Any]:
        hops = []
        for size in sizes:
            block, nodes = self._matrix.sample_adj(nodes, size, replace=False)
            targets, sources, ids = block.coo()
            hops.append((torch.stack([sources, targets]), ids))
        return hops

    def pyg_lib_batch(self, sources: torch.Tensor) -> Any:
        starts, columns, _ = self._matrix.csr()
        degrees = starts[sources + 1] - starts[sources]
        targets = columns[starts[sources] + (torch.rand(len(sources)) * degrees).long()]
        return self.pyg_lib_hops(torch.cat([sources, targets]), SIZES)

    def pyg_lib_hops(self, nodes: torch.Tensor, sizes: list[int]) -> list[Any]:
        starts, columns, ids = self._matrix.csr()
        hops = []
        for size in sizes:
            drawn = self._pyg_lib.neighbor_sample(starts, columns, nodes, [size])
            targets, sources, nodes, slots = drawn[:4]
            hops.append((torch.stack([sources, targets]), ids[slots]))
        return hops


def check_same_edges(edges: torch.Tensor, peers: Peers, sources: torch.Tensor) -> None:
    maker = SubgraphMaker(edges, edges, [-1, -1], num_nodes=NODES, hide_positives=False)
    batch = maker(sources[:8].numpy(), epoch=0, key=0)
    seeds = batch.n_id[: batch.batch_size].unique()
    for hops in (peers.sparse_hops(seeds, [-1, -1]), peers.pyg_lib_hops(seeds, [-1, -1])):
        for ours, (_, ids) in zip(reversed(batch.adjs), hops, strict=True):
            if not ours.e_id.unique().equal(ids.unique()):
                raise AssertionError("The samplers return different edges at fan-out -1.")


def against_peers(edges: torch.Tensor) -> Iterator[Result]:
    peers, connected = Peers(edges), edges[0].unique()
    sources = connected[torch.randperm(len(connected))]
    check_same_edges(edges, peers, sources)
    options: dict[str, Any] = {"node_idx": sources, "num_nodes": NODES, "batch_size": SOURCES}
    ours = iter(NeighborSampler("train", edges, edges, SIZES, **options))
    shapes = [(3, hop.e_id.numel()) for hop in next(ours).adjs]
    for_sparse, for_pyg_lib = iter(sources.split(SOURCES)), iter(sources.split(SOURCES))
    seconds = median_seconds(
        15,
        ours=lambda: next(ours),
        sparse=lambda: peers.sparse_batch(next(for_sparse)),
        pyg_lib=lambda: peers.pyg_lib_batch(next(for_pyg_lib)),
        floor=lambda: [np.ones(shape, np.int64) for shape in shapes],
    )
    for peer, name in (("sparse", "torch-sparse with torch-cluster"), ("pyg_lib", "pyg-lib")):
        yield Result(
            what=f"Link batch, against {name}",
            result=f"{seconds[peer] / seconds['ours']:.1f}x",
            detail=f"{seconds['ours'] * 1e3:.1f} ms against {seconds[peer] * 1e3:.1f} ms a batch",
            floor=f"{seconds['floor'] * 1e3:.1f} ms",
        )

    def per_batch(loader: Any, batches: int) -> float:
        stream = iter(loader)
        list(islice(stream, 4))
        start = time.perf_counter()
        done = sum(1 for _ in islice(stream, batches))
        return (time.perf_counter() - start) / done

    theirs = torch.utils.data.DataLoader(
        sources,
        SOURCES,
        num_workers=2,
        collate_fn=lambda rows: peers.sparse_batch(torch.stack(rows)),
    )
    slow = per_batch(theirs, 24)
    fast = per_batch(NeighborSampler("train", edges, edges, SIZES, num_workers=2, **options), 150)
    yield Result(
        what="Link batch with 2 workers, against torch-sparse with torch-cluster",
        result=f"{slow / fast:.1f}x",
        detail=f"{fast * 1e3:.1f} ms against {slow * 1e3:.1f} ms a batch",
    )


def write_graph(folder: Path, edges: torch.Tensor, num_nodes: int) -> None:
    import pyarrow as pa
    from pyarrow import csv

    folder.mkdir()
    rows = (f"{node}\t{node}\t{KINDS[node % 5]}\tN{node}\tnone\n" for node in range(num_nodes))
    header = "node_idx\tnode_id\tnode_type\tnode_name\tnode_source\n"
    (folder / "KG_node_map.txt").write_text(header + "".join(rows))
    sources, targets = edges.numpy()
    relations = pa.array([f"{one};link;{other}" for one in KINDS for other in KINDS])
    table = {
        "x_idx": sources,
        "y_idx": targets,
        "full_relation": relations.take(sources % 5 * 5 + targets % 5),
        "mask": pa.array(["train"] * 8 + ["val", "test"]).take((sources + targets) % 10),
    }
    options = csv.WriteOptions(delimiter="\t", quoting_style="none")
    csv.write_csv(pa.table(table), folder / "KG_edgelist_mask.txt", options)


def loading(folder: Path) -> Result:
    caches = (folder / f"cache{number}" for number in count())

    def load(name: str) -> None:
        graph = load_graph(folder / name, cache_dir=next(caches))
        NeighborSampler("train", graph.edge_index, graph.edge_index, SIZES)

    seconds = median_seconds(2, small=lambda: load("small"), large=lambda: load("large"))
    return Result(
        what="Loading a graph ten times as large",
        result=f"{seconds['large'] / seconds['small']:.1f}x the time",
        detail=f"{seconds['large']:.2f} s for {EDGES:,} edges, {seconds['small']:.2f} for a tenth",
    )


def patient_batches(folder: Path, loss: str) -> Result:
    graph, rng, size = (
        load_graph(folder / "large", cache_dir=folder),
        np.random.default_rng(0),
        2048,
    )
    genes, terms, diseases = (graph.nodes_of(kind) for kind in KINDS[:3])
    candidates = rng.choice(genes, (size, 13))
    candidates[:, 0] = rng.choice(genes[:400], size)
    arrays = PatientArrays(
        ids=range(size),
        phenotypes=NodeLists.unpadded(rng.choice(terms, (size, 18))),
        candidates=NodeLists.unpadded(candidates),
        genes=NodeLists.unpadded(candidates[:, :1]),
        diseases=NodeLists.unpadded(rng.choice(diseases, (size, 1))),
        additional_labels=[{}] * size,
    )
    edges, similar = graph.edge_index, rng.choice(genes, (len(genes), 3)).tolist()
    sampler = PatientNeighborSampler(
        *("train", edges, edges, SIZES, PatientDataset(graph, arrays, [()] * size)),
        *(graph.edge_type, NODES),
        sparse_sample=300,
        relevant_node_idx=np.r_[genes, terms, diseases],
        sample_edges_from_train_patients=True,
        train_phenotype_counter=dict.fromkeys(arrays.phenotypes.values.tolist(), 1),
        upsample_cand=3,
        use_diseases=True,
        n_cand_diseases=1000,
        gp_spl=rng.random((size, len(genes))),
        nid_to_spl_dict={gene: column for column, gene in enumerate(genes.tolist())},
        gene_similarity_dict={
            gene: [(other, 0.5) for other in row] for gene, row in zip(genes, similar, strict=True)
        },
        gene_deg_dict=dict(enumerate(graph.degrees.tolist())),
        hparams={"loss": loss},
        batch_size=64,
    )
    batches, first = iter(sampler), next(iter(sampler))
    sources = first.n_id[: first.batch_size // 2].numpy()
    plain = SubgraphMaker(edges, edges, SIZES, num_nodes=NODES)
    seconds = median_seconds(
        15, whole=lambda: next(batches), sampling=lambda: plain(sources, epoch=0, key=0)
    )
    return Result(
        what=f"Patient batch with all options ({loss}), against its neighbour sampling",
        result=f"{seconds['whole'] / seconds['sampling']:.2f}x the time",
        detail=f"{seconds['whole'] * 1e3:.1f} ms against {seconds['sampling'] * 1e3:.1f} ms",
    )


def run() -> Iterator[Result]:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    edges = heavy_tailed(NODES, EDGES)
    yield from against_peers(edges)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_graph(folder / "large", edges, NODES)
        write_graph(folder / "small", heavy_tailed(NODES // 10, EDGES // 10), NODES // 10)
        yield loading(folder)
        for loss in ("gene_multisimilarity", "patient_patient_NCA", "patient_disease_NCA"):
            yield patient_batches(folder, loss)
