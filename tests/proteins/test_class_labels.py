"""Classes keep their names, and the ways of writing them work together."""

import json

import numpy as np
import pytest

from evenfeed.datamodules import (
    PerSequence,
    ProteinDataset,
    ResidueClassificationDataModule,
    SecondaryStructureDataModule,
    SequenceClassificationDataModule,
)
from evenfeed.errors import ConfigError, DataError
from tests.proteins.own_files import notes, only, targets, write, write_rows


@pytest.fixture
def labelled(tmp_path):
    def make(*labels, sequence="MKVL"):
        name = f"{len(list(tmp_path.iterdir()))}.csv"
        return write_rows(tmp_path, name, [("seq", "label"), *((sequence, x) for x in labels)])

    return make


def test_class_names_stay_text_and_mean_the_same_in_every_file(labelled):
    train, test = labelled("b.1", "a.10", "0012", "a.4", "12", "NA"), labelled("b.1", "12", "z")
    data = SequenceClassificationDataModule(train=train, test=test)
    classes = data.get_schema()["classes"]
    assert classes == ["0012", "12", "NA", "a.4", "a.10", "b.1", "z"]
    assert [classes[at] for at in targets(only(data, "test"))] == ["b.1", "12", "z"]
    assert "'NA' is taken as a class" in notes(data)
    assert "1 label(s) are of classes that train lacks ('z')" in notes(data, "test")
    assert json.loads(json.dumps(data.get_schema())) == data.get_schema()


def test_a_later_test_file_is_read_with_the_models_classes(labelled):
    schema = SequenceClassificationDataModule(train=labelled("Yes", "No", "1")).get_schema()
    test = labelled("yes", "1.0", "maybe", "NO")
    data = SequenceClassificationDataModule(test=test, schema=schema)
    assert targets(only(data, "test")) == [2, 0, -1, 1]
    assert "1 record(s) have classes that the model lacks ('maybe')" in notes(data, "test")
    with pytest.raises(DataError, match="'maybe'"):
        only(SequenceClassificationDataModule(test=test, schema=schema, strict=True), "test")


def test_classes_that_cannot_be_matched_are_refused(labelled):
    with pytest.raises(DataError, match=r"has the classes '0', '1'.*data\.classes"):
        SequenceClassificationDataModule(train=labelled("a", "b"), test=labelled(0, 1)).setup("fit")
    for twin in ("OUI OUÉ", "oui oué.", "oui\u00a0oué", "oui oue\u0301", "oui oué\u200b"):
        with pytest.raises(DataError, match="only in letter case"):
            SequenceClassificationDataModule(train=labelled("oui oué", twin, "no")).setup("fit")
    with pytest.raises(DataError, match=r"line 3.*'c' is not among"):
        SequenceClassificationDataModule(train=labelled("a", "c"), classes=["a", "b"]).setup("fit")
    with pytest.raises(ConfigError, match="nothing to learn"):
        SequenceClassificationDataModule(train=labelled("a", "a")).get_schema()


def test_stated_classes_give_numbers_their_names(labelled, tmp_path):
    files = {"train": labelled("yes", "No"), "test": labelled(0, 1)}
    table = write(tmp_path, "names.tsv", "number\tname\n1\tno\n0\tyes\n")
    for classes in (["yes", "no"], table, write(tmp_path, "names.txt", "yes\nno\n")):
        data = SequenceClassificationDataModule(**files, classes=classes)
        assert data.get_schema()["classes"] == ["yes", "no"]
        assert targets(only(data)) == targets(only(data, "test")) == [0, 1]


def test_whole_numbers_are_indices_where_the_target_says_so(labelled):
    target = PerSequence("fold", dtype=np.int64, num_classes=40)
    dataset = ProteinDataset.from_files(labelled(36, "2.0"), target=target)
    assert targets(dataset) == [36, 2]
    assert len(target.schema(dataset.store)["classes"]) == 40
    with pytest.raises(DataError, match="from 0 to 39"):
        ProteinDataset.from_files(labelled(40), target=target)


def test_files_that_differ_only_in_class_names_differ_in_fingerprint(labelled):
    first, second = (SequenceClassificationDataModule(train=labelled("a", x)) for x in "bc")
    assert only(first).fingerprint != only(second).fingerprint


WAYS = [
    "CHEC",
    "chec",
    "2012",
    "C H E C",
    "2 0 1 2",
    "C,H,E,C",
    "[2, 0, 1, 2]",
    "[2.0 0.0 1.0 2.0]",
]


@pytest.mark.parametrize("module", [SecondaryStructureDataModule, ResidueClassificationDataModule])
def test_letters_and_digits_work_together(labelled, module):
    assert targets(only(module(train=labelled(*WAYS)))) == [[2, 0, 1, 2]] * len(WAYS)
    for train, test in (("CHEC", "2012"), ("2012", "CHEC")):
        data = module(train=labelled(train), test=labelled(test))
        assert data.get_schema()["classes"] == ["H", "E", "C"]
        assert targets(only(data)) == targets(only(data, "test")) == [[2, 0, 1, 2]]
        later = module(test=labelled(test), schema=module(train=labelled(train)).get_schema())
        assert targets(only(later, "test")) == [[2, 0, 1, 2]]


def test_three_states_are_not_taken_for_eight(labelled):
    eight = labelled("GHIB", "ESTC")
    assert targets(only(SecondaryStructureDataModule(train=eight))) == [[0, 0, 0, 1], [1, 2, 2, 2]]
    for module, options in (
        (SecondaryStructureDataModule, {"num_classes": 8}),
        (ResidueClassificationDataModule, {}),
    ):
        assert targets(only(module(train=eight, **options))) == [[0, 1, 2, 3], [4, 5, 6, 7]]
        for three in (labelled("2012"), labelled(*["CHEC"] * 250)):
            with pytest.raises(DataError, match=rf"{three.name}.*num_classes=3"):
                module(train=eight, test=three, **options).setup("fit")
        assert "three states" in notes(
            module(train=eight, test=labelled("CHEC"), **options), "test"
        )
    with pytest.raises(DataError, match="residue 2 has the label '7'"):
        only(SecondaryStructureDataModule(train=labelled("0712")))


def test_residue_classes_may_be_any_names(labelled):
    data = ResidueClassificationDataModule(train=labelled("O B-dom I-dom -1", "O O O O"))
    assert data.get_schema()["classes"] == ["B-dom", "I-dom", "O"]
    assert targets(only(data))[0] == [2, 0, 1, -1]
    assert only(data).labels() == {"B-dom": 1, "I-dom": 1, "O": 5}
    later = ResidueClassificationDataModule(test=labelled("O O x x"), schema=data.get_schema())
    assert targets(only(later, "test")) == [[2, 2, -1, -1]]
    assert "2 residue(s) have classes that the model lacks" in notes(later, "test")


def test_other_letters_and_digits_need_their_order(labelled):
    files = {"train": labelled("iMMo"), "test": labelled("0112")}
    with pytest.raises(DataError, match=r"data\.classes"):
        ResidueClassificationDataModule(**files).setup("fit")
    data = ResidueClassificationDataModule(**files, classes=["i", "M", "o"])
    assert targets(only(data)) == targets(only(data, "test")) == [[0, 1, 1, 2]]


@pytest.mark.parametrize("module", [SecondaryStructureDataModule, ResidueClassificationDataModule])
def test_flips_three_files(tmp_path, module):
    labels = (
        ">c SET=test VALIDATION=False\nEH\n>a SET=train VALIDATION=False\nXHEC\n"
        ">b SET=train VALIDATION=True\nCC\n"
    )
    data = module(
        train=write(tmp_path, "sequences.fasta", ">a\nMKVL\n>b\nMK\n>c\nGH\n>d\nAA\n"),
        label_file=write(tmp_path, "sampled.fasta", labels),
        mask_file=write(tmp_path, "mask.fasta", ">a\n0111\n>b\n11\n>c\n10\n>d\n11\n"),
    )
    found = [targets(only(data, role)) for role in ("train", "val", "test")]
    assert found == [[[-1, 0, 1, 2]], [[2, 2]], [[1, -1]]]
    assert "no label, such as 'd'" in notes(data)


def test_a_mask_column_applies_to_secondary_structure_only_on_request(tmp_path, labelled):
    path = write(tmp_path, "a.csv", "seq,label,mask\nMKV,HEC,1.0 0.0 1.0\n")
    assert targets(only(SecondaryStructureDataModule(train=path))) == [[0, 1, 2]]
    assert targets(only(SecondaryStructureDataModule(train=path, valid_mask=True))) == [[0, -1, 2]]
    with pytest.raises(DataError, match="no valid_mask"):
        only(SecondaryStructureDataModule(train=labelled("HHHH"), valid_mask=True))
