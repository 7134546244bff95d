"""Records from tables, and from readers whose records have named fields."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from evenfeed.datamodules.proteins import mutations
from evenfeed.datamodules.proteins.reading import Reading, Records, split_name
from evenfeed.datamodules.proteins.residues import RecordError, clean_sequence, field_text
from evenfeed.datamodules.storage.lines import parse_json
from evenfeed.datamodules.storage.readers import JSONDataset, Reader, Record
from evenfeed.datamodules.storage.tables import Columns, Table
from evenfeed.errors import DataError

SEQUENCE_COLUMNS = (
    *("mutated_sequence", "sequence", "seq", "primary", "sequences"),
    *("protein_sequence", "aa_seq", "aa_sequence", "input"),
)
ID_COLUMNS = ("id", "name", "identifier", "protein_id", "sequence_id", "seq_id", "entry")
MUTATION_COLUMNS = ("mutant", "variant", "mutation", "mutations", "aa_substitutions", "hgvs_pro")
SPLIT_COLUMNS = ("split", "set", "partition")
_OTHER_COLUMNS = {
    "valid_mask": ("valid_mask", "mask"),
    "tertiary": ("tertiary",),
    "validation": ("validation",),
    "parent": ("parent",),
    "num_mutations": ("num_mutations",),
    "wild_type": ("wild_type", "wild_type_sequence", "wt_sequence", "wt_seq", "target_seq"),
}
_ROWS_TO_COMPARE = 1000


def table_records(reading: Reading) -> Records:
    options = reading.options
    expected = [
        *options.names("sequence_column", SEQUENCE_COLUMNS),
        *options.names("mutation_column", MUTATION_COLUMNS),
        *options.names("label_column", reading.label_fields),
        *options.names("id_column", ID_COLUMNS),
    ]
    table = Table(reading.path, expected=expected)
    columns = _choose_columns(table, reading)
    label = reading.label_fields[0] if reading.label_is_number else None

    def rows() -> Records:
        for number, cells in table:
            place = f"{table.unit} {number}"
            record: Record = {field: cells[column] for field, column in columns.items()}
            if label and not record[label].startswith("["):
                try:
                    record[label] = table.number(record[label], columns[label])
                except ValueError as error:
                    raise DataError(
                        f"{table.path}, {place}, column {table.columns[columns[label]]!r}: "
                        f"{error}. Correct it, or choose another data.label_column."
                    ) from None
            if "tertiary" in record and reading.label_fields:
                place_in_file = f"{table.path}, {place}: tertiary"
                record["tertiary"] = parse_json(record["tertiary"] or "null", place_in_file)
            yield place, record

    return _completed(rows, columns, reading)


def reader_records(reader: Reader, reading: Reading) -> Records:
    if not len(reader):
        return iter(())
    # The records of an LMDB are too many to look through, and were written by one program.
    seen = reader if isinstance(reader, JSONDataset) else [reader[0]]
    keys = list({key: None for record in seen for key in record if isinstance(key, str)})
    # The reader's own numbering gives way to a field such as "name", or to one over all files.
    if is_numbered := field_text(reader[0]["id"]) == "0":
        keys.remove("id")
        keys += ["id"] * reading.options.insists_on("id_column")
    columns = _choose_columns(Columns(reading.path, keys), reading)
    renamed = {field: keys[column] for field, column in columns.items() if keys[column] != field}

    def rows() -> Records:
        for index, record in enumerate(reader):
            if is_numbered and "id" not in columns and record["id"] == str(index):
                record = record | {"id": None}
            if renamed:
                record = record | {field: record.get(key) for field, key in renamed.items()}
            yield f"record {index}", record

    return _completed(rows, columns, reading)


def _choose_columns(table: Columns, reading: Reading) -> dict[str, int]:
    """Return the column of each field that the file has."""
    options = reading.options

    def column(option: str, usual: Sequence[str], *, required: bool = False) -> int | None:
        names = options.names(option, usual)
        if not required and not options.insists_on(option):
            return table.find(names)
        return table.require(names, remedy=f"Set data.{option}.")

    found = {field: table.find(names) for field, names in _OTHER_COLUMNS.items()}
    found["split"] = column("split_column", SPLIT_COLUMNS)
    found["variant"] = column("mutation_column", MUTATION_COLUMNS)
    found["id"] = column("id_column", ID_COLUMNS)
    if found["id"] is None:
        found["id"] = found["variant"]
    if found["variant"] is None and options.insists_on("wild_type"):
        either = (
            *options.names("sequence_column", SEQUENCE_COLUMNS),
            *options.names("mutation_column", MUTATION_COLUMNS),
        )
        table.require(either, remedy="Set data.mutation_column or data.sequence_column.")
    found["primary"] = column(
        "sequence_column", SEQUENCE_COLUMNS, required=found["variant"] is None
    )
    if found["variant"] is not None:
        if options.insists_on("wild_type") and not options.insists_on("sequence_column"):
            found["primary"] = None
        if found["primary"] is None and found["wild_type"] is None and not options.wild_type:
            table.require(
                options.names("sequence_column", SEQUENCE_COLUMNS),
                remedy="Set data.wild_type to apply its mutations, or data.sequence_column.",
            )
    if fields := reading.label_fields:
        found[fields[0]] = column("label_column", fields, required=True)
        _mention_label_choice(table, reading)
    return {field: at for field, at in found.items() if at is not None}


def _mention_label_choice(table: Columns, reading: Reading) -> None:
    options = reading.options
    names = options.names("label_column", reading.label_fields)
    fitting = [table.columns[at] for name in names if (at := table.find([name])) is not None]
    fitting = list(dict.fromkeys(fitting))
    is_the_first_choice = table.find(names[:1]) is not None and names[0] != "label"
    if not is_the_first_choice and (len(fitting) > 1 or options.label_column):
        reading.findings.remarks.append(
            f"The labels are those of the column {fitting[0]!r}; data.label_column picks another."
        )


def _completed(rows: Callable[[], Records], columns: dict[str, int], reading: Reading) -> Records:
    records = rows()
    if "variant" in columns:
        records = _with_mutations(rows, "primary" not in columns, reading)
    if "split" in columns and "validation" in columns:
        records = _with_validation(records)
    return records


def _with_validation(records: Records) -> Records:
    for place, record in records:
        split = split_name(field_text(record.get("split")), field_text(record.get("validation")))
        yield place, record | {"split": split}


def _with_mutations(rows: Callable[[], Records], builds: bool, reading: Reading) -> Records:
    def variants() -> Iterator[str]:
        return (field_text(record.get("variant")) for _, record in islice(rows(), _ROWS_TO_COMPARE))

    builds = builds or _repeats_wild_type(rows(), reading)
    for place, record in rows():
        variant = field_text(record.get("variant"))
        if not builds:
            with suppress(RecordError):  # beside whole sequences, a variant may be just a name
                record = {"num_mutations": mutations.count_mutations(variant), **record}
            yield place, record
            continue
        try:
            own = record.get("wild_type")
            is_own = own and not reading.options.insists_on("wild_type")
            wild_type = clean_sequence(own).decode() if is_own else reading.options.wild_type or ""
            sequence = _mutant(wild_type, variant, place, reading)
        except mutations.WrongWildTypeError as error:
            fitting = mutations.fitting_first_positions(wild_type, list(variants()))
            remedy = "Check data.wild_type and data.first_position"
            if len(fitting) == 1:
                remedy += f"; data.first_position={fitting[0]} fits the first rows"
            raise DataError(f"{reading.path}, {place}: {error}. {remedy}.") from None
        except RecordError as error:
            raise DataError(f"{reading.path}, {place}: {error}.") from None
        if sequence:
            count = mutations.count_mutations(variant)
            yield place, record | {"primary": sequence, "num_mutations": count}


def _mutant(wild_type: str, variant: str, place: str, reading: Reading) -> str:
    """Return the sequence, or nothing for a record that is left out."""
    rule, findings = reading.options.stops, reading.findings
    if not variant:
        findings.count("name no mutation and were taken as the wild type", place)
    sequence = mutations.mutate(wild_type, variant, first_position=reading.options.first_position)
    if "*" in sequence and rule == "drop":
        findings.leave_out(mutations.STOP_RULES[rule], variant)
        return ""
    if "*" in sequence:
        findings.count(mutations.STOP_RULES[rule], variant)
        sequence = sequence.replace("*", "") if rule == "delete" else sequence.partition("*")[0]
    if not sequence:
        findings.leave_out("have no residue left", variant)
    return sequence


def _repeats_wild_type(rows: Records, reading: Reading) -> bool:
    """Tell whether the sequence column holds the wild type, and not the mutants."""
    first = [record for _, record in islice(rows, _ROWS_TO_COMPARE)]
    try:
        sequences = {clean_sequence(row.get("primary")).decode() for row in first}
        variants = {tuple(mutations.parse_variant(field_text(row.get("variant")))) for row in first}
    except RecordError:
        return False
    if sequences == {reading.options.wild_type}:
        return True
    if len(sequences) == 1 and len(variants) > 1:
        raise DataError(
            f"{reading.path}: the mutations differ from row to row but the sequence does not. If "
            "it is the wild type, name its column wild_type or set data.wild_type."
        )
    return False
