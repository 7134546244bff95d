"""With a dataset of the user's own: nodes 0-9 are terms, 10-29 genes, 30-39 diseases."""

from collections import Counter
from typing import ClassVar

import numpy as np
import pytest
import torch

from evenfeed.errors import ConfigError, DataError
from evenfeed.samplers import PatientNeighborSampler
from tests.patients.graphs import global_pairs, random_edges

EDGES = random_edges(np.random.default_rng(0), 39, 200)
TYPES = torch.arange(400) % 3
SPL = np.random.default_rng(1).random((4, 20))
COLUMNS = {gene: 29 - gene for gene in range(10, 30)}
PATH_OPTIONS = {
    "gp_spl": SPL,
    "nid_to_spl_dict": COLUMNS,
    "spl_indexing_dict": {"a": 3, "b": 2, "c": 1, "d": 0},
}


class Patients:
    items: ClassVar = [
        ([0, 1, 1], [11, 10], [10], [30], [1], {"age": 3}, "a"),
        ([2], [12, 10], [10], [31, 39], [1], {}, "b"),
        ([3, 4, 0], [13, 14], [13, 14], [30], [0], {}, "c"),
        ([5], [15, 10], [10], [32], [1], {}, "d"),
    ]
    node_idx_to_name: ClassVar = {node: f"n{node}" for node in range(40)}
    node_idx_to_degree: ClassVar = {node: node + 100 for node in range(40)}
    patient_id_to_index: ClassVar = {"a": 0, "b": 1, "c": 2, "d": 3}

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        *nodes, extras, name = self.items[index]
        return *map(torch.tensor, nodes), extras, name

    def get_candidate_diseases(self, cand_type):
        return torch.arange(30, 38 if cand_type == "all_kg_nodes" else 33)

    def get_similar_patients(self, name, similarity_type):
        return [] if name == "c" else ["a", "b", "d"]


def sampler(split="train", *, hparams=(), patients=None, batch_size=4, **options):
    hparams = {"loss": "gene_multisimilarity", **dict(hparams)}
    arguments = split, EDGES, EDGES, [3, 2], patients or Patients(), TYPES, 40
    return PatientNeighborSampler(*arguments, hparams=hparams, batch_size=batch_size, **options)


def nodes(batch, field):
    return [[batch.n_id[nid - 1].item() for nid in row if nid] for row in batch[field]]


def test_fields_lead_back_to_the_patients_nodes(caplog):
    (batch,) = sampler()
    assert "augmentation is off" in caplog.text
    assert batch.patient_ids == ["a", "b", "c", "d"]
    assert nodes(batch, "batch_pheno_nid") == [[0, 1], [2], [3, 4, 0], [5]]
    assert nodes(batch, "batch_corr_gene_nid") == [[10], [10], [13, 14], [10]]
    assert batch.one_hot_labels.tolist() == [[0, 1], [0, 1], [1, 1], [0, 1]]
    assert batch.phenotype_names[0] == [("n0", 100), ("n1", 101)]
    assert batch.cand_gene_names[1] == ["n12", "n10"]
    assert batch.additional_labels[0] == {"age": 3}
    assert batch.n_id[: batch.batch_size // 2].tolist() == [*range(6), *range(10, 16)]
    positives = global_pairs(batch.n_id, batch.pos_edge_index)
    for edge_index, e_id, edge_type, _ in batch.to("cpu").adjs:
        assert edge_type.equal(TYPES[e_id])
        seen = global_pairs(batch.n_id, edge_index)
        assert not any(pair in positives or pair[::-1] in positives for pair in seen)


def test_path_lengths_stand_in_their_genes_columns():
    (batch,) = sampler(upsample_cand=2, **PATH_OPTIONS)
    pooled = batch.n_id[batch.batch_concat_cand_gene_nid - 1].tolist()
    columns = [COLUMNS[gene] for gene in pooled]
    assert columns == sorted(set(columns))
    assert np.allclose(batch.batch_concat_cand_gene_to_phenotypes_spl, -SPL[::-1][:, columns])
    for row, genes in enumerate(nodes(batch, "batch_cand_gene_nid")):
        expected = [-SPL[3 - row, COLUMNS[gene]] for gene in genes]
        assert np.allclose(batch.batch_cand_gene_to_phenotypes_spl[row], expected)
    (batch,) = sampler(hparams={"alpha": 1}, **PATH_OPTIONS)
    assert "batch_cand_gene_to_phenotypes_spl" not in batch
    (batch,) = sampler(hparams={"only_hard_distractors": True}, **PATH_OPTIONS)
    assert "batch_concat_cand_gene_to_phenotypes_spl" not in batch


def test_similar_genes_keep_their_fractional_weights():
    similar = {10: [(20, 0.75), (21, 0.25), (22, 0.125)], 11: [(23, 0.5)]}
    (batch,) = sampler(
        hparams={"n_sim_genes": 2}, gene_similarity_dict=similar, gene_deg_dict={10: 7, 11: 9}
    )
    assert nodes(batch, "batch_cand_gene_nid")[0] == [11, 10]
    assert batch.n_id[batch.batch_sim_gene_nid[0, 1] - 1].tolist() == [20, 21]
    assert batch.batch_sim_gene_sims[0].tolist() == [[0.5, 0], [0.75, 0.25]]
    assert batch.batch_cand_gene_degs[0].tolist() == [9, 7]


def test_upsampled_genes_rotate_over_epochs_whatever_the_workers():
    def added(loader):
        return [row[2:] for batch in loader for row in nodes(batch, "batch_cand_gene_nid")]

    options = {
        "upsample_cand": 2,
        "batch_size": 2,
        "gene_deg_dict": dict.fromkeys(range(20, 28), 1),
    }
    plain = sampler(**options)
    epochs = [added(plain) for _ in range(3)]
    for epoch in epochs:
        assert sorted(gene for row in epoch for gene in row) == list(range(20, 28))
    assert epochs[0] != epochs[1]
    assert added(sampler(num_workers=2, **options)) == epochs[0]
    assert added(sampler("val", **options)) == [[]] * 4
    (crowded,) = sampler(upsample_cand=50)
    assert all(sorted(row) == [*range(10, 16)] for row in nodes(crowded, "batch_cand_gene_nid"))


def test_similar_patients_are_appended_once_and_only_in_training():
    options = {"hparams": {"loss": "patient_patient_NCA"}, "batch_size": 2}
    first, second = sampler(**options)
    assert first.patient_ids == ["a", "b", "d"]
    assert first.is_context.tolist() == [False, False, True]
    assert first.patient_labels.tolist() == [[10]] * 3
    assert sorted(second.patient_ids) == ["a", "b", "c", "d"]
    assert [batch.patient_ids for batch in sampler("val", **options)] == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize("count", [-1, 2])
@pytest.mark.parametrize("is_hard", [False, True])
def test_candidate_diseases_include_the_true_ones(count, is_hard):
    hparams = {"loss": "patient_disease_NCA", "only_hard_distractors": is_hard}
    (batch,) = sampler(hparams=hparams, use_diseases=True, n_cand_diseases=count)
    rows, true = nodes(batch, "batch_cand_disease_nid"), nodes(batch, "batch_disease_nid")
    assert true == [[30], [31, 39], [30], [32]]
    pooled = Counter(disease for row in rows for disease in row)
    assert set(pooled) >= ({30, 31, 32, 39} if count > 0 else set(range(30, 38)))
    if is_hard:
        assert all(set(own) <= set(row) for own, row in zip(true, rows, strict=True))
    else:
        assert max(pooled.values()) == 1
        assert count < 0 or len(pooled) <= 6
    for labels, own, row in zip(batch.disease_one_hot_labels, true, rows, strict=True):
        assert labels[: len(row)].tolist() == [float(disease in own) for disease in row]


def test_extra_sources_and_preferred_targets():
    (batch,) = sampler(
        sparse_sample=3,
        relevant_node_idx=range(30, 40),
        sample_edges_from_train_patients=True,
        train_phenotype_counter=Counter({0: 2, 1: 1, 2: 0}),
        train_gene_counter=Counter([10]),
    )
    pairs, listed = global_pairs(batch.n_id, batch.pos_edge_index), EDGES.T.tolist()
    assert sum(source >= 30 for source, _ in pairs) == 3
    wanted = [(s, t) for s, t in pairs if any([s, n] in listed for n in {0, 1, 10} - {s})]
    assert len(wanted) > 3
    assert {target for _, target in wanted} <= {0, 1, 10}


def test_prediction_indexes_the_whole_graph_and_needs_no_labels(capsys):
    class Unlabelled(Patients):
        items: ClassVar = [([0, 4], [], [], [], [], {}, 7)]

    options = {"transform": lambda batch: [batch], "hparams": {"time": True}}
    ((batch,),) = sampler("predict", patients=Unlabelled(), **options)
    assert batch.batch_pheno_nid.tolist() == [[1, 5]]
    assert not {"one_hot_labels", "batch_cand_gene_nid"} & set(batch.keys())
    assert " ms" in capsys.readouterr().out


def test_faults_show_before_the_first_batch(caplog):
    class Missed(Patients):
        items: ClassVar = [([0], [11], [10], [], [], {}, "lost")]

    sampler(patients=Missed())
    assert "no causal gene among their candidates" in caplog.text
    with pytest.raises(DataError, match="'lost' has no row"):
        sampler(patients=Missed(), **PATH_OPTIONS)
    with pytest.raises(ConfigError, match="hparams must name the task"):
        PatientNeighborSampler("train", EDGES, EDGES, [1], Patients(), TYPES, 40)
