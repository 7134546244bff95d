import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from evenfeed.datamodules import (
    CausalGeneDiscoveryDataModule,
    LinkPredictionDataModule,
    PatientDataset,
    load_graph,
)
from evenfeed.datamodules.patients.distances import SCALES, GeneDistances
from evenfeed.datamodules.patients.graph import pair_keys, split_of
from evenfeed.datamodules.patients.similarity import similar_genes
from evenfeed.errors import ConfigError, DataError
from evenfeed.samplers.patient_arrays import NodeLists
from tests.patients.graphs import DISEASE, GENE, TERM, term, write_hpo, write_lines, write_shepherd

NODES = [
    ("1250", TERM, "Seizure"),
    ("118", TERM, "Abnormality"),
    ("2200", GENE, "FBN1"),
    ("2629", GENE, "GBA1"),
    ("7947_19", DISEASE, "NA"),
    ("9", GENE, "ALONE"),
]
EDGES = [
    (0, 1, "phenotype_phenotype", "train"),
    (4, 0, "disease_phenotype_positive", "train"),
    (4, 2, "disease_protein", "val"),
    (4, 3, "disease_protein", "train"),
    (2, 3, "our_own", "test"),
]


@pytest.fixture
def shepherd(tmp_path):
    return write_shepherd(tmp_path / "kg", NODES, EDGES)


def annotated(graph):
    is_annotation = graph.edge_type == 0
    return [graph.node_ids[node] for node in graph.edge_index[1, is_annotation]]


def test_the_bundled_release_has_its_known_counts(hpo_graph):
    assert [len(hpo_graph.nodes_of(kind)) for kind in (TERM, DISEASE, GENE)] == [19034, 12687, 5126]
    assert np.bincount(hpo_graph.edge_type)[::2].tolist() == [251_381, 12_292, 23_392]


def test_absent_annotations_are_no_edges(tmp_path):
    rows = [(1, "", 100, "", "0/7"), (1, "", 101, "", "HP:0040285"), (1, "", 102, "", "3/7")]
    rows += [(1, "NOT", 103, "", ""), (1, "", 104, "", "0%")]
    assert annotated(load_graph(write_hpo(tmp_path, rows))) == [term(102)]


@pytest.mark.parametrize("step", [1, -1])
def test_a_positive_row_wins_until_its_paper_is_dropped(tmp_path, step):
    rows = [(1, "", 100, "PMID:1", "4/9"), (1, "", 100, "PMID:2", "0/5")][::step]
    graph = load_graph(write_hpo(tmp_path, rows))
    assert annotated(graph) == annotated(graph.without_papers({"PMID:2"})) == [term(100)]
    assert annotated(graph.without_papers({"PMID:1"})) == []


def test_maps_and_similarities_are_derived_from_the_node_map(shepherd, tmp_path, caplog):
    patient = {"id": 0, "positive_phenotypes": ["HP:0001250"], "true_diseases": [19]}
    patient |= {"all_candidate_genes": ["FBN1", "2629"]}
    path = write_lines(tmp_path / "patient.txt", [patient])
    with caplog.at_level("INFO"):
        (batch,) = CausalGeneDiscoveryDataModule(root=shepherd, predict=path).predict_dataloader()
    assert "derived from shared neighbours" in caplog.text
    assert batch.batch_cand_gene_nid.tolist() == [[3, 4]]
    assert batch.batch_sim_gene_nid[0, :, 0].tolist() == [4, 3]
    graph = load_graph(shepherd)
    assert PatientDataset.read(path, graph)[0][3].tolist() == [4]
    assert graph.node_names[4] == "NA"
    assert similar_genes(graph)[2] == [(3, pytest.approx(1 / 3, abs=1e-5))]
    assert [name.split(";")[1] for name in graph.relations[::2]] == [
        *("disease_phenotype_positive", "disease_protein", "phenotype_phenotype", "our_own")
    ]


def test_pickles_load_only_on_request_and_a_missing_map_is_named(shepherd, tmp_path):
    patient = {"id": 0, "positive_phenotypes": ["HP:0001250"], "all_candidate_genes": ["ENSG1"]}
    path = write_lines(tmp_path / "patient.txt", [patient])
    (shepherd / "ensembl_to_idx_dict_8.9.21_kg.pkl").write_bytes(pickle.dumps({"ENSG1": 3}))
    similar = shepherd / "top_10_similar_genes_sim=x.pkl"
    similar.write_bytes(pickle.dumps({3: [(np.int64(5), 0.5)]}))
    with pytest.raises(DataError, match="ensembl_to_idx"):
        PatientDataset.read(path, load_graph(shepherd))
    graph = load_graph(shepherd, load_pickles=True)
    patients = PatientDataset.read(path, graph)
    assert patients[0][1].tolist() == [3]
    assert similar_genes(graph) == {3: [(5, 0.5)]}
    with pytest.raises(ConfigError, match="orphanet_to_mondo"):
        patients.get_candidate_diseases("orphanet")
    similar.write_bytes(pickle.dumps(print))
    with pytest.raises(DataError, match="could run code"):
        load_graph(shepherd, load_pickles=True)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("KG_node_map.txt", "5\t9", "7\t9", "no node_idx '5'"),
        ("KG_edgelist_mask.txt", "2\t3", "2\t30", "edge number 9 has a node"),
        ("KG_edgelist_mask.txt", "\tval", "\tdev", "has a mask"),
        ("KG_edgelist_mask.txt", "x_idx", "x", "tab-separated columns"),
    ],
)
def test_damaged_graph_files_are_refused(shepherd, file, old, new, message):
    (shepherd / file).write_text((shepherd / file).read_text().replace(old, new))
    with pytest.raises(DataError, match=message):
        load_graph(shepherd)


@pytest.mark.parametrize("aggregate", SCALES)
def test_path_lengths_agree_with_scipy(tmp_path, aggregate):
    graph = load_graph(write_hpo(tmp_path, num_diseases=70))
    matrix = sparse.coo_array((np.ones(len(graph.edge_type)), tuple(graph.edge_index)))
    genes, terms = graph.nodes_of(GENE), [[3, 9, 40], [20]]
    hops = shortest_path(matrix, unweighted=True)[:, genes]
    lengths = np.array([getattr(np, aggregate)(hops[row], 0) for row in terms])
    found = GeneDistances(graph, aggregate=aggregate).scaled(
        NodeLists.of(terms), np.arange(2), genes
    )
    assert np.allclose(found, 2 * (lengths - 1) / (SCALES[aggregate] - 1) - 1, atol=1e-5)


def test_an_unreachable_gene_is_the_farthest_also_in_a_given_matrix(shepherd):
    graph, matrix = load_graph(shepherd), shepherd / "lengths.npy"
    np.save(matrix, np.array([[0, 1], [1, 0], [4, 5], [2, 3], [1, 2], [0, 0]], float))
    arguments = NodeLists.of([[0]]), np.arange(1), np.array([2, 3, 5])
    (derived,) = GeneDistances(graph).scaled(*arguments)
    (given,) = GeneDistances(graph, matrix_file=matrix).scaled(*arguments)
    assert derived[0] == derived[1] < derived[2]
    assert given[1] < given[0] < given[2]


def proteins(folder, count, edges):
    nodes = [(str(node), GENE, f"P{node}") for node in range(count)]
    return write_shepherd(folder, nodes, [(x, y, "protein_protein", mask) for x, y, mask in edges])


def test_no_pair_is_in_two_splits(tmp_path):
    path = [(0, 1, "train"), (1, 2, "val"), (2, 3, "test"), (3, 4, "train")]
    root = proteins(tmp_path, 5, path)
    for seed in range(100):
        ends = np.array([edge[:2] for edge in path]).T
        assert (split_of(pair_keys(ends), seed) == split_of(pair_keys(ends[::-1]), seed)).all()
        data = LinkPredictionDataModule(root=root, seed=seed)
        (batch,) = data.train_dataloader()
        drawn = [batch.pos_edge_index, batch.neg_edge_index[:, batch.neg_mask]]
        used = [{frozenset(p) for pairs in drawn for p in batch.n_id[pairs].T.tolist()}]
        for split in data.splits(["val", "test"]).values():
            pairs = np.hstack([split.edges[:2], split.negative_pairs()])
            used.append(set(map(frozenset, pairs.T.tolist())))
        assert len(used[1]) > 1
        assert sum(map(len, used)) == len(set.union(*used))


def test_a_validation_negative_is_no_edge_of_any_split(tmp_path):
    root = proteins(tmp_path, 4, [(0, 1, "train"), (0, 2, "val")])
    for seed in range(5):
        (batch,) = LinkPredictionDataModule(root=root, seed=seed).val_dataloader()
        assert batch["negative_target"][batch["edge_index"][0] == 0].tolist() == [3]


def test_a_pair_held_out_under_one_relation_carries_no_message_under_another(tmp_path):
    root = write_shepherd(tmp_path, NODES, [*EDGES, (2, 3, "protein_protein", "train")])
    data = LinkPredictionDataModule(root=root)
    (train,) = data.datasets("train").values()
    assert [2, 3] not in train.edges[:2].T.tolist()
    assert "2 edge(s) were moved" in train.notes[0]
    assert [overlap.count for overlap in data.overlaps()] == [0, 0]
