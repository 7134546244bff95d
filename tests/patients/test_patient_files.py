import gzip
import json
import re

import pytest

from evenfeed.datamodules import CausalGeneDiscoveryDataModule, PatientDataset, load_graph
from evenfeed.datamodules.patients.records import read_patients
from evenfeed.errors import DataError
from tests.patients.graphs import cohort, packet, term, write_lines


def read(tmp_path, graph, values, **options):
    return PatientDataset.read(write_lines(tmp_path / "patients.txt", values), graph, **options)


def ids(graph, nodes):
    return [graph.node_ids[node] for node in nodes]


def test_retired_terms_are_replaced_or_reported(tmp_path, hpo_graph):
    terms = ["HP:0001275", "HP:0001250", "HP:0000057", "HP:0000489"]
    patients = read(tmp_path, hpo_graph, [packet("p", terms)])
    assert ids(hpo_graph, patients[0][0]) == ["HP:0001250", "HP:0008665"]
    assert "HP:0000489 (consider HP:0100886 or HP:0100887)" in patients.notes[1]


def test_a_term_newer_than_the_ontology(tmp_path, hpo_graph):
    values = [packet("newcomer", ["HP:0001250", "HP:9999999"])]
    assert read(tmp_path, hpo_graph, values).notes == [
        "1 term(s) unknown to HPO 2025-01-16 were dropped: patient newcomer, HP:9999999."
    ]
    with pytest.raises(DataError, match=r"line 1: patient newcomer, HP:9999999.*HPO 2025-01-16"):
        read(tmp_path, hpo_graph, values, strict=True)


def test_patients_without_observed_features_are_left_out_by_name(tmp_path, small_graph):
    values = [packet("none", []), packet("healthy", [], excluded=[term(100)])]
    patients = read(tmp_path, small_graph, [*values, packet("ill", [term(100)])])
    assert patients.arrays.ids == ["ill"]
    assert patients.notes[0].endswith("patient none; patient healthy.")


def test_gene_ids_of_all_kinds_meet(tmp_path, real_data):
    graph = load_graph(gene_table=real_data / "patients/hgnc_ids.tsv.gz")
    patient = {"id": 1, "positive_phenotypes": ["HP:0001250"], "true_genes": ["GBA"]}
    patient["all_candidate_genes"] = ["ENSG00000177628", "HGNC:4177", "NCBIGene:2629", "FBN1"]
    _, candidates, _, _, label, *_ = read(tmp_path, graph, [patient])[0]
    assert (ids(graph, candidates), label.tolist()) == (["GBA1", "FBN1"], [0])


def test_a_former_symbol_of_several_genes_names_none(tmp_path, release):
    table = tmp_path / "hgnc.tsv"
    table.write_text("symbol\tprev_symbol\nG1\tOLD|BOTH|LIVE\nG2\tBOTH\nLIVE\t\nNEW\tG3\n")
    graph = load_graph(release, gene_table=table)
    found = [graph.find("gene/protein", name) for name in ("old", "NEW", "BOTH", "LIVE")]
    assert ids(graph, found[:2]) + found[2:] == ["G1", "G3", None, None]


def snake_case(text):
    return re.sub(r"(?<=[a-z])([A-Z])(?=[a-z]\w*\":)", lambda match: f"_{match[1].lower()}", text)


def lines(values):
    return "\n".join(map(json.dumps, values))


@pytest.mark.parametrize(
    "written",
    [
        lambda values: "\ufeff" + lines(values).replace("\n", "\r\n\r\n"),
        lambda values: json.dumps(values, indent=2),
        lambda values: "".join(json.dumps(value, indent=1) for value in values),
        lambda values: json.dumps({"id": "cohort", "members": values}),
        lambda values: snake_case(lines(values)),
        lambda values: lines(values).replace('"HP:', '" hp_').replace('"G', '"g'),
        lambda values: lines(values).replace("true", '"TRUE"'),
    ],
)
def test_files_as_people_save_them(tmp_path, small_graph, written):
    values = [*cohort([1, 2]), packet("0012", [term(100)], excluded=[term(101)])]
    (tmp_path / "saved.json.gz").write_bytes(gzip.compress(written(values).encode()))
    clean = read(tmp_path, small_graph, values)
    assert str(list(PatientDataset.read(tmp_path / "saved.json.gz", small_graph))) == str(
        list(clean)
    )
    assert clean.arrays.ids[-1] == "0012"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no patients"),
        ("id,terms\n1,HP:1", "not valid JSON"),
        ('{"id": 1, "phenotypes": []}', "the keys are id, phenotypes"),
        ('{"positive_phenotypes": []}', "needs an 'id'"),
        ('{"id": 1, "positive_phenotypes": [{}]}', "expected ids"),
        ('{"id": "a", "phenotypicFeatures": ["HP:1"]}', "expected an object"),
        ('{"id": "a", "phenotypicFeatures": [{"excluded": "maybe"}]}', "true or false"),
        ('{"id": 1, "positive_phenotypes": []}\n' * 2, "line 2: the id 1 was used before"),
        ('{"id": 1, "positive_phenotypes": [], "x": ' + "[" * 150 + "]" * 150 + "}", "100 levels"),
        ("[" * 200_000, "100 levels"),
    ],
    ids=range(10),
)
def test_unusable_files_are_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(DataError, match=message):
        read_patients(tmp_path / "bad.txt")


def test_candidate_tables_and_every_loss_are_counted(tmp_path, release):
    values = [*cohort([1, 2]), packet("outside", [term(100)], gene="NOVEL")]
    (tmp_path / "lists.csv").write_text(
        "Exome results\n\nPatient ID;Genes\np1-0;G1, G5\np1-0;G6\np1-1;G7|NOVEL\np2-0;G2\n"
    )
    data = CausalGeneDiscoveryDataModule(
        root=release,
        test=write_lines(tmp_path / "t.txt", values),
        candidates=tmp_path / "lists.csv",
    )
    (batch,) = data.test_dataloader()
    assert batch.cand_gene_names == [["G1", "G5", "G6"], ["G7", "G1"], ["G2"], []]
    data.save_artifacts(tmp_path)
    dropped = (tmp_path / "dropped.csv").read_text()
    for loss in (
        "true gene outside",
        "candidate gene(s) outside",
        "gene added",
        "not in the table",
    ):
        assert dropped.count(loss) == 1


def test_the_published_patients_have_their_known_counts(real_data):
    folder = real_data / "patients"
    assert len(read_patients(folder / "phenopackets_20")) == 20
    data = CausalGeneDiscoveryDataModule(test=folder / "phenopackets.jsonl.gz")
    (split,) = data.datasets("test").values()
    assert len(split) == 7370
    assert [len(cases) for cases in split.patients.dropped.cases.values()] == [69, 189, 863, 3]
    assert (data.graph.edge_type == 0).sum() == 242_007
