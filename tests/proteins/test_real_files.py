"""Published files, against their stated counts and against Biopython."""

import gzip
import io
import re

import numpy as np
import pytest
from Bio import AlignIO, SeqIO
from Bio.PDB import MMCIFIO, PDBIO, MMCIFParser, PDBParser

from evenfeed.datamodules import (
    LMDBDataset,
    ResidueClassificationDataModule,
    SecondaryStructureDataModule,
    SequenceClassificationDataModule,
    SequenceRegressionDataModule,
)
from evenfeed.datamodules.proteins.reading import ReadOptions
from evenfeed.datamodules.proteins.sources import read_records
from tests.proteins.own_files import notes, only, sequences, targets, write

pytestmark = pytest.mark.filterwarnings("ignore::Bio.BiopythonWarning")


@pytest.fixture(scope="module")
def root(real_data):
    return real_data / "proteins"


def records(path, *label_fields):
    return [record for _, record in read_records(path, ReadOptions(), label_fields=label_fields)]


def text_of(path):
    return gzip.decompress(path.read_bytes()).decode()


def sizes(data):
    return [len(dataset) for dataset in data.splits().values()]


def counts(data):
    found = data.overlaps(thorough=True)
    return {(o.split.split("/")[0], o.other.split("/")[0]): o.count for o in found if o.exact}


COUNTS = {
    "secondary_structure/secondary_structure.valid.csv.gz": 2170,
    "fluorescence/fluorescence.valid.csv.gz": 5362,
    "beta_lactamase/BLAT_ECOLX.a2m.gz": 8403,
    "msa/1a3a_1_A.a3m.gz": 1024,
    "msa/1xcr_1_A.a3m.gz": 588,
    "msa/UniRef50_E9K9Y4.a3m.gz": 17,
    "msa/hhblits_uniclust_2017_10_1a3a_1_A.a3m.gz": 1303,
    "contact/proteinnetpy_test_data.txt.gz": 10,
    "contact/openprotein_sample.txt.gz": 1,
    "fasta/aster_blast.pro": 1,
    "fasta/dups.fasta": 5,
    "fasta/esm_some_proteins.fasta": 15,
    "fasta/f001": 1,
    "fasta/fa01": 2,
    "fasta/flowers.pro.gz": 3,
    "fasta/sweetpea.nu": 1,
    "structures": 20,
}


@pytest.mark.parametrize("name", COUNTS)
def test_a_file_is_read_for_prediction(root, name):
    data = SequenceRegressionDataModule(predict=root / name)
    assert len(only(data, "predict")) == COUNTS[name]
    assert ("DNA" in notes(data, "predict")) == name.endswith(("sweetpea.nu", "dups.fasta"))


def test_comment_lines_change_nothing(root):
    assert records(root / "fasta/aster_blast.pro") == records(root / "fasta/aster.pro")


@pytest.mark.parametrize("number", [1, 2, 3, 8])
def test_stockholm_rows_are_biopythons(root, number):
    path = root / f"pfam/pfam{number}.seed.txt"
    expected = [(row.id, str(row.seq).replace("-", "")) for row in AlignIO.read(path, "stockholm")]
    assert [(record["id"], record["primary"]) for record in records(path)] == expected


@pytest.mark.parametrize("module", [SecondaryStructureDataModule, ResidueClassificationDataModule])
def test_flip_trains_in_letters_and_cb513_tests_in_digits(root, module):
    folder = root / "secondary_structure"
    flip = {
        "train": folder / "flip_sequences.fasta.gz",
        "label_file": folder / "flip_sampled.fasta.gz",
        "mask_file": folder / "flip_mask.fasta.gz",
    }
    assert sizes(module(**flip)) == [9712, 1080, 364]
    data = module(**flip, test=folder / "secondary_structure.test.csv.gz")
    assert counts(data)["test", "test"] == 513 - 434
    for role in ("train", "test"):
        states = only(data, role).labels()
        assert 0.2 < states["E"] / sum(states.values()) < 0.25
    assert targets(only(data, "test").subset(np.arange(1)))[0][:3] == [2, 1, 1]


def test_the_audit_finds_stabilitys_leak(root):
    files = {"train": "train", "val": "valid", "test": "test"}
    paths = {role: root / f"stability/stability.{name}.csv.gz" for role, name in files.items()}
    data = SequenceRegressionDataModule(**paths)
    assert sizes(data) == [53_614, 2512, 12_851]
    assert counts(data)["test", "train"] == 26


def test_folds_get_their_scop_names(root):
    folder, files = root / "remote_homology", {"train": "train", "val": "valid", "test": "test"}
    paths = {role: folder / f"remote_homology.{name}.csv.gz" for role, name in files.items()}
    names = folder / "derived_tape_label_to_scop_fold.tsv"
    data = SequenceClassificationDataModule(**paths, classes=names)
    assert sizes(data) == [12_312, 736, 718]
    assert data.get_schema()["classes"][36] == "b.1"
    assert targets(only(data, "test"))[:3] == [13, 119, 446]


def test_the_gfp_table_gives_the_records_of_the_lmdb(root):
    folder = root / "fluorescence"
    wild_type = re.search("SKGEELFTG[A-Z]+", (root / "SOURCES.md").read_text())[0]
    table = {"train": folder / "avgfp.tsv.gz", "wild_type": wild_type, "first_position": 0}
    split_file = folder / "derived_tape_split.tsv.gz"
    data = SequenceRegressionDataModule(**table, stops="delete", split_file=split_file)
    assert sizes(data) == [21_445, 5362, 27_217]
    assert "2,310 record(s) hold a stop" in notes(data)
    val = only(data, "val")
    ours = sorted(zip(sequences(val), val.labels(), strict=True))
    tape = LMDBDataset(folder / "fluorescence_valid.lmdb")
    theirs = sorted((record["primary"], record["log_fluorescence"][0]) for record in tape)
    assert [row[0] for row in ours] == [row[0] for row in theirs]
    np.testing.assert_allclose([row[1] for row in ours], [row[1] for row in theirs], rtol=1e-6)
    by_count = SequenceRegressionDataModule(**table, stops="delete", split="mutations")
    assert sequences(only(by_count, "test")) == sequences(only(data, "test"))


def test_the_tem1_table_is_read_on_the_alignments_query(root):
    folder = root / "beta_lactamase"
    data = SequenceRegressionDataModule(
        train=folder / "BLAT_ECOLX_Ranganathan2015.csv.gz",
        wild_type=records(folder / "BLAT_ECOLX.a2m.gz")[0]["primary"],
        first_position=24,
        label_column="2500",
    )
    assert sum(sizes(data)) == 4996


def test_real_cluster_files(root):
    chains = root / "promod3/chains.tsv.gz"
    assert sum(sizes(SecondaryStructureDataModule(train=chains, cluster_file=chains))) == 21_119
    domains = [root / "pfam/train.fasta", root / "pfam/test.fasta"]
    families = root / "pfam/ids_to_family.json"
    options = {"header_pattern": r"/(\d+)", "cluster_file": families}
    assert sizes(SequenceRegressionDataModule(train=domains, **options)) == [320, 40, 40]


def test_neighbouring_residues_are_3_8_angstroms_apart(root):
    paths = [*(root / "contact").iterdir(), *(root / "structures").glob("*.[cp][id][fb].gz")]
    assert len(paths) == 11
    for record in (record for path in paths for record in records(path, "tertiary")):
        valid, points = record["valid_mask"], record["tertiary"]
        assert points.shape == (len(record["primary"]), 3)
        steps = np.linalg.norm(np.diff(points, axis=0), axis=1)[valid[1:] & valid[:-1]]
        assert 2.7 < steps.min() <= steps.max() < 4.3, record["id"]


def _same_chains(first, second):
    assert [record["primary"] for record in first] == [record["primary"] for record in second]
    for one, other in zip(first, second, strict=True):
        assert one["valid_mask"].tolist() == other["valid_mask"].tolist()
        np.testing.assert_allclose(one["tertiary"], other["tertiary"], atol=1e-3)


def test_pdb_and_mmcif_agree(root):
    pdb, cif = (records(root / f"structures/1A8O.{kind}.gz") for kind in ("pdb", "cif"))
    _same_chains(pdb, cif)
    assert (pdb[0]["id"], pdb[0]["primary"][:4]) == ("1A8O_A", "MDIR")  # M is selenomethionine


@pytest.mark.parametrize("entry", ["1GBT", "4ZHL", "4CUP"])
def test_insertion_codes_and_alternate_positions_in_either_format(root, tmp_path, entry):
    path, writer = root / f"structures/{entry}.cif.gz", PDBIO()
    writer.set_structure(MMCIFParser().get_structure("", io.StringIO(text_of(path))))
    writer.save(str(tmp_path / "atoms.pdb"))
    resolved = [
        {
            "primary": "".join(np.array(list(record["primary"]))[record["valid_mask"]]),
            **{key: record[key][record["valid_mask"]] for key in ("tertiary", "valid_mask")},
        }
        for record in records(path)
    ]
    _same_chains(records(tmp_path / "atoms.pdb"), resolved)


def test_unresolved_residues_are_placed_whatever_the_numbering(root, tmp_path):
    path = root / "structures/2XHE.pdb.gz"
    text, chains = text_of(path), records(path)
    declared = [str(chain.seq) for chain in SeqIO.parse(io.StringIO(text), "pdb-seqres")]
    assert [chain["primary"] for chain in chains] == declared
    missing = len(re.findall(r"^REMARK 465 +[A-Z]{3} [AB] +-?\d+", text, re.MULTILINE))
    missing += len(re.findall(r"^REMARK 470 +[A-Z]{3} [AB] *\d+ +CA ", text, re.MULTILINE))
    assert sum((~chain["valid_mask"]).sum() for chain in chains) == missing
    doubled = re.sub(r"(?m)^(ATOM.{18})(.{4})", lambda m: f"{m[1]}{2 * int(m[2]):4}", text)
    _same_chains(records(write(tmp_path, "doubled.pdb", doubled)), chains)


def test_a_structure_without_a_declared_sequence(root, tmp_path):
    path, writer = root / "structures/1LCD.pdb.gz", MMCIFIO()
    writer.set_structure(PDBParser().get_structure("x", io.StringIO(text_of(path))))
    writer.save(str(tmp_path / "atoms.cif"))
    _same_chains(records(tmp_path / "atoms.cif"), records(path))


def test_dssp_output_gives_labels(root):
    data = SecondaryStructureDataModule(train=root / "structures/2BEG.dssp.gz")
    assert sequences(only(data)) == ["LVFFAEDVGSNKGAIIGLMVGGVVIA"] * 5
    assert only(data).labels()["E"] > 65
