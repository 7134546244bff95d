import pytest

from evenfeed.datamodules import SequenceRegressionDataModule
from evenfeed.errors import ConfigError, DataError
from tests.proteins.own_files import ids, notes, only, sequences, write, write_rows


def mutants(folder, variants, wild_type="MKVLA", **options):
    path = write_rows(folder, "a.csv", [("mutant", "score"), *((text, 1) for text in variants)])
    return SequenceRegressionDataModule(train=path, wild_type=wild_type, split="none", **options)


def test_the_usual_notations(tmp_path):
    expected = {
        **dict.fromkeys(["K2A,A5G", "A5G:K2A", "k2a a5g", "K2A/A5G", "K2A+A5G"], "MAVLG"),
        **dict.fromkeys(["p.[Lys2Ala;Ala5Gly]", "p.Lys2Ala, p.Ala5Gly"], "MAVLG"),
        **dict.fromkeys(["WT", "K2K", "p.Lys2=", "*6*", ""], "MKVLA"),
        **dict.fromkeys(["K2del;A5G", "K2-;A5G"], "MVLG"),
    }
    data = mutants(tmp_path, expected)
    assert sequences(only(data)) == list(expected.values())
    assert ids(only(data))[0] == "K2A,A5G"
    assert "1 record(s) name no mutation" in notes(data)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("truncate", ["MK", "MAVLA"]), ("delete", ["MKLG", "MAVLA"]), ("drop", ["MAVLA"])],
)
def test_stops_follow_the_rule_and_are_counted(tmp_path, rule, expected):
    data = mutants(tmp_path, ["V3*,A5G", "K2A"], stops=rule)
    assert sequences(only(data)) == expected
    assert f"stops={rule}" in notes(data)


def test_a_wrong_numbering_is_refused_with_the_one_that_fits(tmp_path):
    with pytest.raises(DataError, match=r"line 2: K25A expects K.*first_position=24 fits"):
        only(mutants(tmp_path, ["K25A", "L27G"]))
    assert sequences(only(mutants(tmp_path, ["K25A"], first_position=24))) == ["MAVLA"]


@pytest.mark.parametrize(
    ("variant", "message"),
    [("A0G", "no residue"), ("G2A", "has K"), ("K2A,K2G", "twice"), ("2A", "no mutation")],
)
def test_a_wrong_mutation_is_refused(tmp_path, variant, message):
    with pytest.raises(DataError, match=f"line 3.*{message}"):
        only(mutants(tmp_path, ["K2A", variant]))


def test_the_wild_type_may_be_a_file_or_a_column(tmp_path):
    fasta = write(tmp_path, "wt.fasta", ">wt\nMKV\nLA*\n")
    assert sequences(only(mutants(tmp_path, ["K2A"], wild_type=fasta))) == ["MAVLA"]
    path = write(tmp_path, "b.csv", "wt_seq,variant,y\nMK,K2A,1\nGK,K2C,2\n")
    assert sequences(only(SequenceRegressionDataModule(train=path))) == ["MA", "GC"]
    with pytest.raises(DataError, match=r"data\.wild_type"):
        only(mutants(tmp_path, ["K2A"], wild_type=None))
    with pytest.raises(ConfigError, match=r"absent\.fasta"):
        only(mutants(tmp_path, ["K2A"], wild_type="absent.fasta"))


def test_a_sequence_column_that_repeats_the_wild_type_is_not_trained_on(tmp_path):
    path = write(tmp_path, "a.csv", "sequence,mutant,y\nMK,K2A,1\nMK,K2C,2\n")
    with pytest.raises(DataError, match="the sequence does not"):
        only(SequenceRegressionDataModule(train=path))
    data = SequenceRegressionDataModule(train=path, wild_type="MK")
    later = SequenceRegressionDataModule(predict=path, wild_type="MK", schema=data.get_schema())
    assert sequences(only(data)) == sequences(only(later, "predict")) == ["MA", "MC"]
