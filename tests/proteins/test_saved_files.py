"""Files as people save them give what the clean file gives."""

import gzip
import json
import random

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from evenfeed.datamodules import SequenceClassificationDataModule, SequenceRegressionDataModule
from evenfeed.datamodules.storage.tables import Table
from evenfeed.errors import ConfigError, DataError
from tests.proteins.own_files import contents, notes, only, write, write_rows

EXPECTED = [("007", "MKVL", 1.5), ("b c", "NA", -0.25), ("=1+1", "GHE", 1250.0)]
CLEAN = "id,sequence,label\n007,MKVL,1.5\nb c,NA,-0.25\n=1+1,GHE,1250\n"
OBJECTS = [dict(zip(("id", "sequence", "label"), row, strict=True)) for row in EXPECTED]
LINES = "\n".join(map(json.dumps, OBJECTS))
TABLES = {
    "clean.csv": CLEAN,
    "upper.CSV.GZ": gzip.compress(CLEAN.encode()),
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "german.csv": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "hinted.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "grouped.csv": CLEAN.replace("1250", '"1,250"').replace("-", "\u2212"),
    "excel.txt": CLEAN.replace(",", "\t"),
    "title.csv": "Sequence,made in May,\n\n" + CLEAN,
    "gaps.csv": CLEAN.replace("\n", "\n\n,,\n"),
    "spaces.csv": CLEAN.replace(",", " , ").replace("id", " ID").replace("label", "LABEL"),
    "quoted.csv": CLEAN.replace("id,sequence,label", '"id", "sequence", "label"'),
    "residues.csv": CLEAN.replace("MKVL", "m k\u00a0v l\u200b"),
    "joined.csv": CLEAN.replace("b c", "\ufeffid,sequence,label\nb c"),
    "trailing.csv": CLEAN.replace("\n", ",,\n"),
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "list.json": json.dumps(OBJECTS).replace('"id"', '"Name"'),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_reads_as_the_clean_one(tmp_path, name):
    data = SequenceRegressionDataModule(train=write(tmp_path, name, TABLES[name]), split="none")
    assert contents(data) == EXPECTED
    assert notes(data) == ""


def _workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row):
            if cell.data_type == "f":
                cell.data_type = "s"
            if cell.value == 7:
                cell.number_format = "000"
    workbook.save(path)
    return path


def test_parquet_and_xlsx_read_as_the_clean_table(tmp_path):
    parquet = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(OBJECTS), parquet)
    rows = [["Results"], [], ["ID", "Sequence ", "Label"], (7, "MKVL", 1.5), [], *EXPECTED[1:]]
    xlsx = _workbook(tmp_path / "a.xlsx", about=[["Read me"]], data=rows)
    zipped = [
        write(tmp_path, f"{p.name}.gz", gzip.compress(p.read_bytes())) for p in (parquet, xlsx)
    ]
    for path in (parquet, xlsx, *zipped):
        assert contents(SequenceRegressionDataModule(train=path)) == EXPECTED


def test_a_workbook_with_two_fitting_sheets_or_too_large_is_refused(tmp_path, monkeypatch):
    rows = [["seq", "label"], ["MK", 1]]
    data = SequenceRegressionDataModule(train=_workbook(tmp_path / "a.xlsx", one=rows, two=rows))
    with pytest.raises(DataError, match="'one', 'two'"):
        data.setup("fit")
    monkeypatch.setattr("evenfeed.datamodules.storage.table_formats.MAX_WORKBOOK_BYTES", 100)
    with pytest.raises(DataError, match="limit of 100"):
        data.setup("fit")


@pytest.mark.parametrize("marks", [".,", ",.", ", ", ".'"])
def test_numbers_survive_any_locale(tmp_path, marks):
    draw = random.Random(0)
    values = [round(draw.uniform(-1, 1) * 10 ** draw.randint(0, 7), at % 5) for at in range(300)]
    written = [
        f"{value:,}".removesuffix(".0").translate(str.maketrans(".,", marks)) for value in values
    ]
    table = Table(
        write(tmp_path, "a.csv", "\n".join(f"a;{t}" for t in ["y", *written])), expected="y"
    )
    assert [table.number(cells[1], 1) for _, cells in table] == values


def test_columns_can_be_named_and_files_joined(tmp_path):
    first = write(tmp_path, "a.csv", "protein,label,2500\nMK,0,1\n")
    second = write(
        tmp_path, "b.json", '[{"protein": "MV", "2500": 2}, {"protein": "L", "2500": 3}]'
    )
    options = {"sequence_column": "protein", "label_column": 2500}
    data = SequenceRegressionDataModule(train=[first, second], **options)
    assert contents(data) == [("0", "MK", 1), ("1", "MV", 2), ("2", "L", 3)]


def test_a_choice_between_label_columns_is_said(tmp_path):
    path = write(tmp_path, "a.csv", "seq,score,target\nMK,1,2\n")
    assert "column 'target'" in notes(SequenceRegressionDataModule(train=path))


FASTA = ">a TARGET=1.5\nMKVL\n>b TARGET=-2\nNA\n"
FASTAS = {
    "clean.fasta": FASTA,
    "nosuffix": FASTA,
    "a.txt": "My proteins, May\n\n" + FASTA,
    "windows.fa": "\ufeff" + FASTA.replace("\n", " \r\n\r\n"),
    "comments.pep": "; made by hand\n" + FASTA.replace("MK", "MK\n# more\n;and\n"),
    "joined.faa": FASTA.replace(">b", "\ufeff>b"),
    "loose.fas": FASTA.replace(">", " > ").replace("TARGET=", "OS=Homo sapiens target = "),
    "lower.fasta": FASTA.replace("MKVL", "mk vl*").replace("1.5", "1,5"),
    "aligned.a2m": FASTA.replace("MKVL", "M-kv.L").replace("NA", "--N.A-"),
    "hhsuite.a3m": "#5\t1\n>ss_pred\nCCHH\n" + FASTA + "\0",
}


@pytest.mark.parametrize("name", FASTAS)
def test_a_fasta_file_reads_as_the_clean_one(tmp_path, name):
    data = SequenceRegressionDataModule(train=write(tmp_path, name, FASTAS[name]), split="none")
    assert contents(data) == [("a", "MKVL", 1.5), ("b", "NA", -2)]
    assert notes(data) == ""


def test_fasta_labels_come_from_a_key_a_pattern_or_a_second_file(tmp_path):
    path = write(tmp_path, "a.fasta", ">a|x1 Tm=3 [4]\nMK\n>b|x2 Tm=5 [6]\nMV\n")
    labels = write(tmp_path, "labels.fasta", ">b|x2\n8\n>other\n9\n>a|x1\n7\n")

    def read(**options):
        return [row[::2] for row in contents(SequenceRegressionDataModule(train=path, **options))]

    assert read(label_column="tm") == [("a|x1", 3), ("b|x2", 5)]
    assert read(header_pattern=r"\[(\d)") == [("a|x1", 4), ("b|x2", 6)]
    assert read(header_pattern=r"(?P<id>\w)\|x(?P<label>\d)") == [("a", 1), ("b", 2)]
    assert read(label_file=labels) == [("a|x1", 7), ("b|x2", 8)]
    labels.write_text(">a|x1\n1\n>a|x1\n2\n")
    with pytest.raises(DataError, match="more entries"):
        read(label_file=labels)
    for pattern in ("(", "no group", "(?P<lable>.)"):
        with pytest.raises(ConfigError, match="header_pattern"):
            read(header_pattern=pattern)
    with pytest.raises(ConfigError, match="FASTA"):
        only(SequenceRegressionDataModule(train=write(tmp_path, "a.csv", CLEAN), label_file=labels))


def test_interleaved_stockholm_alignments_give_rows_and_families(tmp_path):
    block = "# STOCKHOLM 1.0\n#=GF ID {}\na M-K\nb ...\n#=GC RF xxx\n\na v.L\nb ---\n//\n"
    path = write(tmp_path, "seed", block.format("one") + block.format("two"))
    data = SequenceClassificationDataModule(train=path, label_column="family")
    assert contents(data) == [("a", "MKVL", 0), ("a", "MKVL", 1)]
    assert "2 record(s) were left out as they hold only gaps" in notes(data)


def test_missing_labels_are_counted_or_refused(tmp_path):
    rows = [
        ("id", "seq", "y"),
        ("a", "MK", 1),
        ("b", "MV", ""),
        ("c", "ML", "NaN"),
        ("d", "M", "#N/A"),
    ]
    path = write_rows(tmp_path, "a.csv", rows)
    data = SequenceRegressionDataModule(train=path)
    assert contents(data) == [("a", "MK", 1)]
    assert "3 record(s) were left out as they have no label, such as 'b'" in notes(data)
    with pytest.raises(DataError, match=r"a\.csv.*'b'.*strict"):
        SequenceRegressionDataModule(train=path, strict=True).setup("fit")


@pytest.mark.parametrize(
    ("texts", "is_dna"),
    [
        (["MKV", "acgtn" * 5], True),
        (["ACGTA"] * 5, True),
        (["A" * 50, "MK"], False),
        (["GAT"], False),
    ],
)
def test_dna_is_reported(tmp_path, texts, is_dna):
    path = write_rows(tmp_path, "a.csv", [("seq", "y"), *((text, 1) for text in texts)])
    assert ("DNA" in notes(SequenceRegressionDataModule(train=path))) == is_dna
