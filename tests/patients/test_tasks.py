import csv
import math
import shutil
from itertools import permutations

import numpy as np
import pytest
import torch
from torchmetrics.functional.classification import binary_auroc, binary_average_precision

from evenfeed.datamodules import CausalGeneDiscoveryDataModule
from evenfeed.datamodules.patients.annotations import Annotations
from evenfeed.tasks import CausalGeneDiscovery
from evenfeed.tasks.patients import layers, ranks
from evenfeed.tasks.patients.gene_discovery import multi_similarity_loss
from evenfeed.tasks.patients.link_prediction import binary_metrics
from evenfeed.tasks.patients.matching import Matcher
from tests.commands import QUICK, evenfeed
from tests.patients.graphs import GENE, cohort, packet, signs_of, term, write_hpo, write_lines

SMALL = ("model.embedding_dim=32", "trainer.max_epochs=1", "trainer.enable_progress_bar=false")


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_tied_candidates_share_their_ranks():
    for true in (0, 19):
        standing = ranks.standings(torch.zeros(1, 20), torch.arange(20)[None] == true)
        metrics = ranks.rank_metrics({"model": standing}, torch.zeros(1), "gene")
        assert metrics["top1"] == pytest.approx(0.05)
        assert metrics["mrr"] == pytest.approx(sum(1 / rank for rank in range(1, 21)) / 20)


def test_expected_ranks_equal_the_mean_over_all_orders():
    scores, is_true = [3, 2, 2, 2, 2, 1], [False, True, False, True, False, True]
    orders = [sorted(order, key=lambda at: -scores[at]) for order in permutations(range(6))]
    firsts = np.array([[is_true[at] for at in order].index(True) + 1 for order in orders])
    standing = ranks.standings(torch.tensor([scores]), torch.tensor([is_true]))
    reciprocal, recall = ranks.expectations(standing)
    assert reciprocal[0] == pytest.approx((1 / firsts).mean())
    assert recall[2] == pytest.approx((firsts <= 3).mean())


def test_link_metrics_agree_with_torchmetrics():
    scores = torch.randint(10, (200,), generator=torch.Generator().manual_seed(0)) / 10
    labels = (torch.arange(200) < 80).long()
    ours = binary_metrics(scores[:80], scores[80:])
    assert ours["roc_auc"] == pytest.approx(float(binary_auroc(scores, labels)))
    assert ours["average_precision"] == pytest.approx(
        float(binary_average_precision(scores, labels))
    )


def test_the_multi_similarity_loss_keeps_only_hard_negatives():
    scores, is_true = torch.tensor([[0.9, 0.95, 0.4]]), torch.tensor([[True, False, False]])
    expected = math.log(1 + math.exp(0.1)) + math.log(1 + math.exp(-1)) / 20
    assert float(multi_similarity_loss(scores, is_true)) == pytest.approx(expected, abs=1e-7)


def test_whole_graph_embeddings_equal_those_of_all_neighbours(release, monkeypatch):
    data = CausalGeneDiscoveryDataModule(root=release)
    model = CausalGeneDiscovery(schema=data.get_schema(), embedding_dim=8, residual=False).eval()
    edges, count = model.message_edges, data.graph.num_nodes
    hop = type("Hop", (), {"edge_index": edges, "size": (count, count)})
    monkeypatch.setattr(layers, "_VALUES_AT_ONCE", 1000)
    expected = model.encoder(torch.arange(count), [hop, hop])
    assert torch.allclose(model.encoder.whole_graph(edges), expected, atol=1e-5)


def test_both_matchers_put_the_annotated_gene_first(small_graph):
    matcher, genes = Matcher(Annotations(small_graph), GENE), small_graph.nodes_of(GENE)
    terms = [small_graph.find("effect/phenotype", term(number)) + 1 for number in signs_of(7)]
    for score in (matcher.information, matcher.likelihood):
        best = score(torch.tensor([[*terms, 0]])).argmax()
        assert small_graph.node_ids[genes[best]] == "G7"


@pytest.mark.parametrize(
    ("task", "answer"),
    [
        ("causal_gene_discovery", "G7"),
        ("disease_characterization", "Syndrome 7"),
        ("patients_like_me", "p7-"),
    ],
)
def test_fit_then_predict_from_the_checkpoint_alone(tmp_path, task, answer):
    inputs = write_hpo(tmp_path / "inputs")
    train = write_lines(inputs / "train.jsonl", cohort(range(1, 21)))
    val = write_lines(inputs / "val.jsonl", cohort(range(21, 25)))
    test = write_lines(inputs / "real.jsonl", cohort(range(25, 31)))
    files = [f"data.root={inputs}", f"data.train={train}", f"data.val={val}", f"data.test={test}"]
    metrics = evenfeed(tmp_path / "fit", f"task={task}", *files, *SMALL)
    assert metrics["test/real/mrr"] > 2 * metrics["test/real/chance/mrr"]
    assert (tmp_path / "fit/plots/real.png").exists()
    kept = shutil.move(test, tmp_path)
    shutil.rmtree(inputs)

    checkpoint = f"ckpt={tmp_path}/fit/checkpoints/best.ckpt"
    again = evenfeed(tmp_path / "test", "stage=test", checkpoint, f"data.test={kept}")
    assert again["test/real/mrr"] == pytest.approx(metrics["test/real/mrr"])
    new = [packet(name, map(term, signs_of(7))) for name in ("=z", "a")]
    new = write_lines(tmp_path / "new.jsonl", new)
    evenfeed(tmp_path / "predict", "stage=predict", checkpoint, f"data.predict={new}")
    rows = rows_of(tmp_path / "predict/predictions.csv")
    assert [row["id"] for row in rows] == ["'=z", "a"]
    assert rows[0]["prediction"].startswith(answer)
    assert len(rows_of(tmp_path / "predict/rankings.csv")) == 40


def test_a_pretrained_encoder_scores_edges_and_is_handed_on(tmp_path, release):
    metrics = evenfeed(tmp_path / "link", "task=link_prediction", f"data.root={release}", *SMALL)
    assert {"test/edges/degree/roc_auc", "val/disease_phenotype_positive/f1"} <= set(metrics)
    best = tmp_path / "link/checkpoints/best.ckpt"
    (tmp_path / "pairs.csv").write_text(f"source,target\nOMIM:1,G1\nOMIM:1,{term(100)}\n")
    evenfeed(
        tmp_path / "out", "stage=predict", f"ckpt={best}", f"data.predict={tmp_path}/pairs.csv"
    )
    assert [row["target"] for row in rows_of(tmp_path / "out/predictions.csv")] == [
        "G1",
        "Sign 100",
    ]

    options = "task=causal_gene_discovery", "data.num_simulated=8", "model.lr=0", f"weights={best}"
    evenfeed(tmp_path / "genes", f"data.root={release}", *options, *SMALL)
    before, after = (
        torch.load(path, weights_only=True)["state_dict"]["encoder.embedding.weight"]
        for path in (best, tmp_path / "genes/checkpoints/best.ckpt")
    )
    assert after.equal(before)
    with pytest.raises(SystemExit, match="same graph"):
        evenfeed(tmp_path / "x", f"data.root={write_hpo(tmp_path / 'other', None, 25)}", *options)


def test_the_papers_model_has_its_sizes_and_trains_every_parameter(release):
    data = CausalGeneDiscoveryDataModule(root=release, sizes=[15, 10, 5], num_simulated=4)
    model = CausalGeneDiscovery(schema=data.get_schema(), preset="shepherd")
    assert [(conv.heads, conv.out_channels) for conv in model.encoder.layers] == [
        *((4, 512), (4, 256), (4, 128))
    ]
    model.loss(next(iter(data.train_dataloader()))).backward()
    assert all(part.grad.isfinite().all() for part in model.parameters())


@pytest.mark.parametrize(
    "task",
    ["link_prediction", "causal_gene_discovery", "patients_like_me", "disease_characterization"],
)
def test_the_papers_config_runs_from_the_command_line(tmp_path, release, task):
    few = [] if task == "link_prediction" else ["data.num_simulated=32"]
    narrow = "model.embedding_dim=16", "model.widths=[8,8,8]", "data.sizes=[-1,10,5]"
    options = f"task={task}", "model=shepherd", f"data.root={release}", *few, *narrow, *QUICK
    assert any(name.startswith("test/") for name in evenfeed(tmp_path, *options))


def test_predictions_do_not_use_the_training_runs_candidates(tmp_path, release):
    old = write_lines(tmp_path / "old.jsonl", [packet("a", map(term, signs_of(7)))])
    (tmp_path / "lists.csv").write_text("id,genes\na,G1\na,G2\n")
    lists = f"data.candidates={tmp_path}/lists.csv"
    options = "task=causal_gene_discovery", f"data.root={release}", "data.num_simulated=32"
    evenfeed(tmp_path / "fit", *options, lists, *QUICK)
    predict = "stage=predict", f"ckpt={tmp_path}/fit/checkpoints/best.ckpt", f"data.predict={old}"
    for given, answers in (((), 20), ((lists,), 2)):
        evenfeed(tmp_path / "new", *predict, *given)
        assert len(rows_of(tmp_path / "new/rankings.csv")) == answers
