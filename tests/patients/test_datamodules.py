import pickle
from itertools import combinations

import pytest

from evenfeed.datamodules import (
    CausalGeneDiscoveryDataModule,
    DiseaseCharacterizationDataModule,
    LinkPredictionDataModule,
    PatientsLikeMeDataModule,
)
from evenfeed.errors import DataError
from tests.patients.graphs import cohort, write_lines


def patients_of(data):
    return {name: split.patients for name, split in data.splits().items()}


def test_simulated_patients_are_seeded_named_and_split_by_disease(release):
    def simulated(seed):
        return patients_of(CausalGeneDiscoveryDataModule(root=release, num_simulated=96, seed=seed))

    splits = simulated(0)
    assert list(splits) == ["train", "val", "test/simulated"]
    for one, other in combinations(splits.values(), 2):
        assert not set(one.arrays.diseases.values) & set(other.arrays.diseases.values)
    for terms, candidates, _, _, label, _, name in splits["train"]:
        assert name.startswith("simulated")
        assert len(terms) >= len(label) == 1
        assert len(candidates.unique()) == 20
    terms = [run["train"].arrays.phenotypes.rows() for run in (splits, simulated(0), simulated(1))]
    assert terms[0] == terms[1] != terms[2]


def test_leak_control_drops_the_papers_of_evaluated_patients(tmp_path, release):
    options = {"root": release, "num_simulated": 8}
    options["test"] = write_lines(tmp_path / "real.jsonl", cohort([1, 2, 3]))

    def cited(data):
        return [found.count for found in data.overlaps() if "annotations" in found.other]

    careful = CausalGeneDiscoveryDataModule(**options)
    assert "Leak control dropped 6 annotation(s)" in " ".join(careful.splits()["train"].notes)
    assert cited(careful) == [0]
    assert cited(CausalGeneDiscoveryDataModule(leak_control=False, **options)) == [6]
    pretraining = LinkPredictionDataModule(root=release, hold_out_papers=options["test"])
    assert pretraining.graph.digest == careful.graph.digest

    schema = CausalGeneDiscoveryDataModule(root=release).get_schema()
    late = CausalGeneDiscoveryDataModule(schema=schema, **options)
    assert "was trained with 6 of those" in " ".join(late.datasets("test")["real"].notes)


def test_the_audit_finds_shared_patients_genes_and_papers(tmp_path, release):
    train = write_lines(tmp_path / "train.jsonl", cohort([1, 2, 3]))
    val = write_lines(tmp_path / "val.jsonl", cohort([3, 4], each=3))
    data = PatientsLikeMeDataModule(root=release, train=train, val=val)
    found = {o.kind.split()[0]: o for o in data.overlaps(thorough=True) if o.other == "train"}
    assert {kind: overlap.count for kind, overlap in found.items()} == {
        **{"patients": 2, "presentations": 2},
        **{"causal": 3, "diseases": 3, "papers": 3},
    }
    assert found["patients"].exact


def test_a_single_file_is_split_by_gene_and_the_split_is_kept(tmp_path, release):
    train = write_lines(tmp_path / "all.jsonl", cohort(range(1, 21)))
    data = CausalGeneDiscoveryDataModule(root=release, train=train, num_simulated=4)
    assert [len(split) for split in data.splits().values()] == [28 + 4, 6, 6]
    assert not any(o.count for o in data.overlaps(thorough=True) if o.other == "val")
    data.save_artifacts(tmp_path)
    assert (tmp_path / "split.csv").read_text().count(",train") == 28


def test_ensembl_ids_in_a_table_of_candidates_ask_for_the_gene_table(tmp_path, release):
    (patient,) = cohort([1], each=1)
    (tmp_path / "lists.csv").write_text(f"id,genes\n{patient['id']},G1 ENSG00000000003\n")
    files = {"test": write_lines(tmp_path / "a.jsonl", [patient])}
    data = CausalGeneDiscoveryDataModule(root=release, candidates=tmp_path / "lists.csv", **files)
    with pytest.raises(DataError, match=r"data\.gene_table"):
        data.setup("test")


def test_a_model_is_tested_on_the_split_that_it_was_trained_with(tmp_path, release):
    def tested(**options):
        data = CausalGeneDiscoveryDataModule(root=release, train=train, **options)
        return list(patients_of(data)["test/held_out"].arrays.ids)

    train = write_lines(tmp_path / "all.jsonl", cohort(range(1, 20)))
    schema = CausalGeneDiscoveryDataModule(root=release, train=train).get_schema()
    assert tested(seed=1, schema=schema) == tested() != tested(seed=1)
    write_lines(train, cohort(range(1, 21)))
    with pytest.raises(DataError, match="was not there when"):
        tested(schema=schema)


@pytest.mark.parametrize(
    "kind",
    [
        LinkPredictionDataModule,
        CausalGeneDiscoveryDataModule,
        PatientsLikeMeDataModule,
        DiseaseCharacterizationDataModule,
    ],
)
def test_batches_depend_on_neither_workers_nor_history(release, kind):
    options = {"root": release, "batch_size": 8}
    options |= {} if kind is LinkPredictionDataModule else {"num_simulated": 40}

    def content(batch):
        return batch.n_id.tolist(), batch.adjs[0].e_id.tolist(), batch.neg_edge_index.tolist()

    data = kind(**options)
    epochs = [list(data.train_dataloader()) for _ in range(2)]
    if kind is not LinkPredictionDataModule:
        rows = [zip(batch.patient_ids, batch.is_context, strict=True) for batch in epochs[0]]
        seen = [name for row in rows for name, is_context in row if not is_context]
        assert len(seen) == len(set(seen)) == 40
    first, second = ([content(batch) for batch in epoch] for epoch in epochs)
    assert first != second

    stopped = kind(**options)
    list(stopped.train_dataloader())
    next(iter(stopped.train_dataloader()))
    resumed = kind(num_workers=2, schema=stopped.get_schema(), **options)
    resumed.load_state_dict(stopped.state_dict())
    assert [content(batch) for batch in resumed.train_dataloader()] == second[1:]
    for split in data.splits().values():  # as spawned workers get them
        assert pickle.loads(pickle.dumps(split)).fingerprint == split.fingerprint
