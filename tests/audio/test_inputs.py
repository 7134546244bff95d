import shutil

import numpy as np
import pytest
import soundfile

from evenfeed.datamodules import AudioCaptioningDataModule
from evenfeed.datamodules.audio.datamodule import SAMPLE
from evenfeed.errors import ConfigError, DataError, MissingFileError
from tests.audio.files import only, random_codes, tone, write_codes, write_table, write_tones


def ids(dataset):
    return [dataset.record_id(index) for index in range(len(dataset))]


@pytest.mark.parametrize(
    ("kind", "array", "message"),
    [
        ("codes", np.full((5, 16), 1024), "code 1024 at frame 0, codebook 0"),
        ("codes", np.full((5, 16), -1), "code -1"),
        ("codes", np.zeros((5, 8), int), "8 codebooks, but num_rvq is 16"),
        ("codes", np.zeros((16, 750), int), r"\(frames, codebooks\)"),
        ("codes", np.zeros((0, 16), int), "at least 1 frame"),
        ("codes", np.zeros((5, 16)), "float64"),
        ("codes", np.array([{"a": 1}]), "no readable .npy"),
        ("codes", b"", "no readable .npy"),
        ("codes", None, "does not exist.*data.codes_dir"),
        ("clap", None, "does not exist.*data.clap_dir"),
        ("clap", np.zeros(256), "256 values"),
        ("clap", np.zeros((2, 512)), "one vector"),
        ("clap", np.full(512, np.nan), "NaN"),
        ("clap", np.full(512, np.inf, np.float16), "infinite"),
    ],
)
def test_a_bad_array_is_named_with_its_row(tmp_path, kind, array, message):
    options = write_codes(tmp_path, random_codes(5, 5, 5))
    path = tmp_path / kind / "set a/clip, 1.npy"
    path.unlink()
    if isinstance(array, bytes):
        path.write_bytes(array)
    elif array is not None:
        np.save(path, array)
    with pytest.raises(DataError, match=rf"train\.csv, line 3: .*clip, 1\.npy.*{message}"):
        AudioCaptioningDataModule(**options).setup("fit")


def test_other_splits_must_match_the_training_codes(tmp_path):
    options = write_codes(tmp_path, random_codes(5) + random_codes(5, num_rvq=8))
    header = ("file_path", "caption")
    write_table(options["train"], header, ("set a/clip, 0.npy", "x"))
    test = write_table(tmp_path / "test.csv", header, ("set a/clip, 1.wav", "x"))
    with pytest.raises(DataError, match=r"test\.csv, line 2: .*8 codebooks"):
        AudioCaptioningDataModule(**options, test=test).setup("fit")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_text("<html>"), "cannot be decoded"),
        (lambda path: soundfile.write(path, np.zeros(0), 8000), "holds no sound"),
        (lambda path: soundfile.write(path, [0, np.nan], 8000, "FLOAT"), "NaN"),
        (lambda path: soundfile.write(path, np.zeros(7000), 10), "limits are 600 seconds"),
    ],
)
@pytest.mark.parametrize("role", ["train", "test"])
def test_a_bad_sound_file_is_named_with_its_row_before_training(tmp_path, spoil, message, role):
    tables = {"train": write_tones(tmp_path), role: write_tones(tmp_path, (210, 310), "bad.csv")}
    spoil(tmp_path / "310.wav")
    with pytest.raises(DataError, match=rf"bad\.csv, line 3: .*310\.wav.*{message}"):
        AudioCaptioningDataModule(**tables).setup("fit")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file_path,caption\n200.wav,x\n300.wav, \n", r"line 3: 'caption' of 300\.wav is empty"),
        ("file_path,caption_1,caption_2\n200.wav,x,\n", "line 2: 'caption_2' of 200.wav is empty"),
        ("file_path,caption\n200.wav,[]\n", "line 2: .* is empty"),
        ("file_path,caption\n200.wav,['x']\n", "line 2: .*JSON"),
        ("file_path,caption\n,x\n", "line 2: the path is empty"),
        ("file_path,caption\n200.wav,rain, then wind\n", "line 2.*quotes"),
        ("file_path,word\n200.wav,x\n", "'file_path', 'word'.*data.caption_column"),
        ("clip,caption\n200.wav,x\n", "data.path_column"),
        ("file_path,caption,split\n200.wav,x,fold1\n", "line 2: 'fold1' is no split"),
        ("file_path,caption\n", "no clips for train"),
        ("file_path,caption\n200.npy,x\n", "line 2: .*data.codes_dir"),
        (f"file_path,caption\n{'x' * 5000},x\n", "line 2: .*does not exist"),
        (f"file_path,caption\n200.wav,{'a ' * 2000}\n", "line 2: .*the limit is 1,024"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, message):
    write_tones(tmp_path).write_text(text)
    with pytest.raises(DataError, match=message):
        AudioCaptioningDataModule(train=tmp_path / "train.csv").setup("fit")


@pytest.mark.parametrize(
    "text",
    [
        "\ufefffile_path;caption\r\nclips/200.wav;rain, then wind\r\nclips/300.wav;NA\r\n",
        'Takes\n\n File Path , Caption \n\nclips/200.wav, "rain,  then\nwind"\n,\nclips/300.wav,NA',
        "text\tfilename\nrain, then wind\tclips\\200.wav\nNA\t./clips/300.wav\n",
    ],
    ids=["semicolons", "title", "windows"],
)
def test_tables_as_people_save_them(tmp_path, text):
    write_tones(tmp_path / "clips")
    table = tmp_path / "captions.csv"
    table.write_bytes(text.encode())
    dataset = only(AudioCaptioningDataModule(train=table), "train")
    assert [dataset.captions(at) for at in range(len(dataset))] == [["rain, then wind"], ["NA"]]


@pytest.mark.parametrize("suffix", ["wav", "ogg", "aiff", "mp3"])
def test_a_file_that_was_cut_off_is_reported(tmp_path, suffix):
    noise = np.random.default_rng(0).normal(0, 0.1, 64_000)
    intact, cut = tmp_path / f"intact.{suffix}", tmp_path / f"cut.{suffix}"
    soundfile.write(intact, noise, 16_000)
    cut.write_bytes(intact.read_bytes()[: intact.stat().st_size // 2])
    rows = [("file", "caption"), (intact.name, "x"), (cut.name, "x")]
    table = write_table(tmp_path / "train.csv", *rows)
    (note,) = only(AudioCaptioningDataModule(train=table), "train").notes
    assert note.startswith(f"1 clip(s), such as 'cut.{suffix}', end before")


def test_accents_match_in_either_unicode_form(tmp_path):
    soundfile.write(tmp_path / "cafe\u0301.wav", tone(200), 16_000)
    table = write_table(tmp_path / "train.csv", ("file", "caption"), ("caf\xe9.wav", "x"))
    assert ids(only(AudioCaptioningDataModule(train=table), "train")) == ["caf\xe9.wav"]


def test_a_list_in_a_cell_is_several_captions(tmp_path):
    write_tones(tmp_path)
    table = tmp_path / "clips.jsonl"
    table.write_text(
        '{"file": "200.wav", "captions": ["a hum", "a drone"]}\n'
        '{"file": "300.wav", "captions": "[music]"}\n'
    )
    dataset = only(AudioCaptioningDataModule(train=table, val=table), "val")
    assert [dataset.captions(0), dataset.captions(1)] == [["a hum", "a drone"], ["[music]"]]


def test_a_split_column_keeps_held_out_rows_from_codec_and_vocabulary(tmp_path):
    header, training = ("file", "caption", "Split"), ("200.wav", "low", "train")
    table = write_tones(tmp_path)
    write_table(table, header, training, ("300.wav", "qq", "Valid"), ("450.wav", "zz", "test"))
    data = AudioCaptioningDataModule(train=table)
    found = {name: ids(dataset) for name, dataset in data.splits().items()}
    assert found == {"train": ["200.wav"], "val": ["300.wav"], "test/test": ["450.wav"]}
    alone = AudioCaptioningDataModule(train=write_table(tmp_path / "one.csv", header, training))
    assert only(alone, "train").fingerprint == only(data, "train").fingerprint
    other = write_tones(tmp_path, [700], "other.csv")
    (note,) = only(AudioCaptioningDataModule(train=table, test=other), "train").notes
    assert note.startswith("1 row(s) marked test are left out")


def test_a_root_holds_enclaps_tables(tmp_path, caplog):
    write_tones(tmp_path)
    write_tones(tmp_path, [250], "valid.csv")
    assert list(AudioCaptioningDataModule(root=tmp_path).splits()) == ["train", "val"]
    assert "test.csv is absent" in caplog.text
    with pytest.raises(MissingFileError):
        AudioCaptioningDataModule(root=tmp_path / "typo").setup("fit")


def test_audio_dir_is_searched_but_never_guessed_at(tmp_path):
    table = shutil.move(write_tones(tmp_path / "clips"), tmp_path)
    options = {"train": table, "audio_dir": tmp_path / "clips"}
    assert len(only(AudioCaptioningDataModule(**options), "train")) == 6
    soundfile.write(tmp_path / "300.wav", tone(50), 8000)
    with pytest.raises(DataError, match=r"line 3: 300\.wav could mean"):
        AudioCaptioningDataModule(**options).setup("fit")


def test_a_folder_to_predict_reports_what_it_leaves_out(tmp_path):
    train = write_tones(tmp_path / "train")
    write_tones(tmp_path / "new", [250])
    write_tones(tmp_path / "new/deeper", [350])
    (tmp_path / "new/._250.wav").write_bytes(b"metadata")
    dataset = only(AudioCaptioningDataModule(train=train, predict=tmp_path / "new"), "predict")
    assert ids(dataset) == ["250.wav", "deeper/350.wav"]
    assert dataset.notes[0].startswith("3 file(s)")
    with pytest.raises(DataError, match="strict"):
        AudioCaptioningDataModule(train=train, predict=tmp_path / "new", strict=True).setup()


def test_precomputed_codes_are_predicted_by_table_file_or_folder(tmp_path):
    options = write_codes(tmp_path, random_codes(5, 7))
    file = tmp_path / "codes/set a/clip, 1.npy"
    for source, lengths in ((options["train"], [8, 10]), (file.parent, [8, 10]), (file, [10])):
        data = AudioCaptioningDataModule(**options, predict=source)
        assert only(data, "predict").lengths.tolist() == lengths
    write_tones(tmp_path / "sounds")
    with pytest.raises(DataError, match=r"Set data\.encodec"):
        AudioCaptioningDataModule(**options, predict=tmp_path / "sounds").setup("predict")


@pytest.mark.parametrize(
    "options",
    [
        {"mask_rate": 1.5},
        {"mask_rate": "high"},
        {"mask_span": 0},
        {"max_frames": None},
        {"codebook_size": 70_000},
        {"frame_rate": 12.5},
        {"codes_dir": "codes"},
        {"clap": "model"},
    ],
)
def test_options_that_cannot_work_are_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        AudioCaptioningDataModule(**options)


def test_the_audit_finds_clips_by_path_by_content_and_by_likeness(tmp_path, caplog):
    train = write_tones(tmp_path)
    wave, rate = soundfile.read(tmp_path / "300.wav", dtype="int16")
    soundfile.write(tmp_path / "renamed.flac", wave, rate)
    soundfile.write(tmp_path / "resampled.wav", tone(450, rate=44_100) / 2, 44_100)
    soundfile.write(tmp_path / "fresh.wav", tone(570), rate)
    shutil.copy(tmp_path / "fresh.wav", tmp_path / "fresh copy.wav")
    (tmp_path / "link.wav").symlink_to("200.wav")
    names = ["link.wav", "renamed.flac", "resampled.wav", "fresh.wav", "fresh copy.wav"]
    rows = [(name, caption) for name in names for caption in "ab"]
    test = write_table(tmp_path / "held.csv", ("file_path", "caption"), *rows)
    data = AudioCaptioningDataModule(train=train, test=test)
    found = {
        (o.kind, o.other, o.total): o.examples for o in data.overlaps(thorough=True) if o.count
    }
    assert found == {
        ("shared files", "train", 5): [("link.wav", "200.wav")],
        ("equal clips", "train", 5): [("link.wav", "200.wav"), ("renamed.flac", "300.wav")],
        ("near-equal clips", "train", 5): [("resampled.wav", "450.wav")],
        ("equal clips", "test/held", 5): [("fresh copy.wav", "fresh.wav")],
    }
    data.setup("fit")
    assert "equal clips: 2 of 5 in test/held also in train" in caplog.text


def test_the_audit_finds_equal_codes_of_another_type(tmp_path):
    first, second = random_codes(9, 9)
    options = write_codes(tmp_path, [first, second, first.astype(np.int16)])
    rows = [(f"set a/clip, {at}.npy", "x", role) for at, role in enumerate(("train", "val", "val"))]
    write_table(options["train"], ("file_path", "caption", "split"), *rows)
    found = AudioCaptioningDataModule(**options).overlaps(thorough=True)
    assert [(o.kind, o.count) for o in found if o.count] == [("equal clips", 1)]


def test_the_sample_is_small_and_does_not_leak():
    data = AudioCaptioningDataModule()
    assert sum(path.stat().st_size for path in SAMPLE.rglob("*")) < 2_000_000
    assert len(only(data, "test").labels()) == 12
    assert not any(overlap.count for overlap in data.overlaps(thorough=True) if overlap.exact)
