import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from transformers import AutoTokenizer

from evenfeed.datamodules import AudioCaptioningDataModule, DataCollatorForEnClapBart
from evenfeed.datamodules.audio.vocabulary import CaptionVocabulary
from evenfeed.errors import ConfigError
from tests.audio.files import only, random_codes, whole, write_codes, write_table
from tests.audio.reference import PerCodebookCollator, assert_same_batch, padding_tokenizer
from tests.commands import ROOT


def unmasked(batch):
    return torch.where(batch["mcm_labels"] >= 0, batch["mcm_labels"], batch["input_ids"]).numpy()


def test_a_batch_equals_its_examples_collated_the_plain_way(tmp_path):
    arrays = random_codes(1, 9, 10, 66, 120)
    dataset = only(AudioCaptioningDataModule(**write_codes(tmp_path, arrays)), "train")
    dataset.set_epoch(3)
    batch = whole(dataset, epoch=3)
    assert_same_batch(batch, PerCodebookCollator()([dataset[at] for at in range(len(arrays))]))
    for row, codes in enumerate(arrays):
        end = len(codes) + 2
        assert np.array_equal(unmasked(batch)[row, 2:end], codes)
        assert batch["input_ids"][row, [0, 1, end]].tolist() == [[0] * 16, [0] * 16, [2] * 16]
        assert (batch["encodec_mask"][row] == 0).nonzero().flatten().tolist() == [0, 1, end]
        assert (batch["mcm_labels"][row, [0, 1, end]] == -100).all()
    vector = np.load(tmp_path / "clap/set a/clip, 3.npy").astype(np.float32)
    assert np.array_equal(batch["clap_embedding"][3], vector)


def test_real_arrays_are_cropped_anew_in_training_and_at_the_beginning_otherwise(
    real_data, tmp_path
):
    arrays = [np.load(p) for p in sorted((real_data / "audio/encodec_bark/codes").glob("*.npy"))]
    options = write_codes(tmp_path, arrays)
    data = AudioCaptioningDataModule(**options, val=options["train"])
    train, val = only(data, "train"), only(data, "val")
    assert train.lengths.tolist() == [min(len(codes), 1021) + 3 for codes in arrays]
    longest = np.array([np.argmax([len(codes) for codes in arrays])])
    codes = arrays[longest[0]]
    assert len(codes) == 1047
    windows = {codes[at : at + 1021].astype(np.int64).tobytes(): at for at in range(27)}
    crops = (unmasked(train.batch(longest, epoch=epoch))[0, 2:-1] for epoch in range(300))
    assert {windows[crop.tobytes()] for crop in crops} == set(range(27))
    assert np.array_equal(val.batch(longest, epoch=5)["input_ids"][0, 2:-1], codes[:1021])
    cropped = sum(len(codes) > 1021 for codes in arrays)
    assert val.notes[0].startswith(f"{cropped} clip(s)")


def test_masks_have_enclaps_rates_and_independent_codebooks(tmp_path):
    data = AudioCaptioningDataModule(**write_codes(tmp_path, random_codes(*[750] * 8)))
    batches = [whole(only(data, "train"), epoch) for epoch in range(40)]
    masked = np.concatenate([batch["mcm_labels"][:, 2:-1] >= 0 for batch in batches])
    assert np.array_equal(
        masked, np.concatenate([b["input_ids"][:, 2:-1] == 1024 for b in batches])
    )
    assert masked.mean() == pytest.approx(0.141, abs=0.002)
    assert (masked[..., 0] & masked[..., 1]).mean() == pytest.approx(0.141**2, abs=0.003)
    assert masked[:, 0].any()
    assert masked[:, -1].any()
    assert len({clip.tobytes() for clip in masked}) == len(masked)
    edges = np.diff(masked.transpose(0, 2, 1).astype(int), prepend=0, append=0).flatten()
    assert (np.flatnonzero(edges < 0) - np.flatnonzero(edges > 0)).min() == 10


def test_starts_are_distinct_and_their_count_is_rounded_once_for_a_clip(tmp_path):
    options = write_codes(tmp_path, random_codes(*[25] * 20))
    dataset = only(AudioCaptioningDataModule(**options, mask_span=1, mask_rate=0.85), "train")
    counts = np.concatenate([(whole(dataset, e)["mcm_labels"] >= 0).sum(1) for e in range(50)])
    assert (counts == counts[:, :1]).all()
    assert set(counts.flat) == {21, 22}
    assert counts.mean() == pytest.approx(21.25, abs=0.05)


@pytest.mark.parametrize("rate", [0, 0.15, 1])
def test_very_short_clips_and_extreme_rates(tmp_path, rate):
    arrays = random_codes(*range(1, 70, 4), num_rvq=2)
    data = AudioCaptioningDataModule(**write_codes(tmp_path, arrays), mask_rate=rate)
    batches = [whole(only(data, "train"), epoch) for epoch in range(20)]
    assert all(np.array_equal(unmasked(batch), unmasked(batches[0])) for batch in batches)
    for batch in batches:
        is_frame = (batch["attention_mask"] * batch["encodec_mask"]).bool()
        assert (batch["mcm_labels"][~is_frame] == -100).all()
    assert any((batch["mcm_labels"] >= 0).any() for batch in batches) == (rate > 0)


def test_draws_follow_seed_and_epoch_but_not_workers(tmp_path):
    options = write_codes(tmp_path, random_codes(*range(100, 120), num_rvq=2))

    def two_epochs(**more):
        data = AudioCaptioningDataModule(**options, batch_size=3, max_frames=90, **more)
        loader = data.train_dataloader()
        return [torch.cat([batch["input_ids"] for batch in loader]).tolist() for _ in range(2)]

    first, second = two_epochs()
    assert sorted(first) != sorted(second)
    assert two_epochs(num_workers=2) == [first, second]
    assert sorted(two_epochs(seed=1)[0]) != sorted(first)


def test_a_plain_dataloader_gets_new_masks_on_each_pass(tmp_path):
    dataset = only(AudioCaptioningDataModule(**write_codes(tmp_path, random_codes(200))), "train")
    loader = DataLoader(dataset, collate_fn=DataCollatorForEnClapBart(padding_tokenizer()))
    assert not torch.equal(next(iter(loader))["input_ids"], next(iter(loader))["input_ids"])


def test_token_budgets_hold_and_feed_each_caption_once(tmp_path):
    options = write_codes(tmp_path, random_codes(*range(5, 200, 7), num_rvq=2))
    batches = list(AudioCaptioningDataModule(**options, max_tokens=400).train_dataloader())
    assert max(batch["attention_mask"].numel() for batch in batches) <= 400
    rows = torch.cat([batch["attention_mask"].sum(1) for batch in batches])
    assert sorted(rows.tolist()) == list(range(8, 203, 7))
    with pytest.raises(ConfigError, match=r"clip, 27\.npy.*max_tokens=100"):
        AudioCaptioningDataModule(**options, max_tokens=100).train_dataloader()


def test_captions_are_records_in_training_and_references_in_evaluation(tmp_path):
    options = write_codes(tmp_path, random_codes(4, 6))
    a, b = "set a/clip, 0.npy", "set a/clip, 1.npy"
    header = ("file_path", "caption_1", "caption_2")
    wide = write_table(tmp_path / "wide.csv", header, (a, "w", "x"), (b, "y", "z"))
    rows = [(a, "w"), (b, "y"), (a, "x"), (b, "z")]
    long = write_table(tmp_path / "long.csv", ("file_path", "caption"), *rows)
    for table in (wide, long):
        data = AudioCaptioningDataModule(**options | {"train": table}, val=table)
        vocabulary = CaptionVocabulary(data.get_schema()["tokenizer"])
        batch = whole(only(data, "train"))
        captions = map(vocabulary.decode, batch["labels"].tolist())
        pairs = zip(captions, batch["attention_mask"].sum(1).tolist(), strict=True)
        assert sorted(pairs) == [("w", 7), ("x", 7), ("y", 9), ("z", 9)]
        (evaluated,) = data.val_dataloader()
        assert evaluated.pop("captions") == [["w", "x"], ["y", "z"]]
        assert set(evaluated) == {"input_ids", "attention_mask", "encodec_mask", "clap_embedding"}
        assert only(data, "val").labels() == dict.fromkeys("wxyz", 1)


@pytest.mark.parametrize(
    "caption", ["A dog, barking!", "é 犬が吠える 🐕", "ends </s> <pad>", "0012"]
)
def test_the_learnt_vocabulary_spells_any_text(caption):
    vocabulary = CaptionVocabulary.learn(["a dog barks", "ends </s> <pad>"])
    tokens = vocabulary.encode(caption)
    assert (tokens[0], tokens[-1]) == (0, 2)
    assert min(tokens[1:-1]) > 2
    assert vocabulary.decode(tokens) == caption


@pytest.mark.usefixtures("real_data")  # it downloads a tokenizer, which a bare run should not
def test_labels_equal_those_of_barts_tokenizer(tmp_path):
    options = write_codes(tmp_path, random_codes(4))
    caption = "A woman talks, while rain splashes on the café's roof."
    write_table(options["train"], ("file_path", "caption"), ("set a/clip, 0.npy", caption))
    data = AudioCaptioningDataModule(**options, tokenizer="facebook/bart-base")
    expected = AutoTokenizer.from_pretrained("facebook/bart-base")(caption)["input_ids"]
    assert whole(only(data, "train"))["labels"].tolist() == [expected]


def test_the_sample_is_read_without_transformers_or_the_hub():
    # Lightning imports both through torchmetrics, so they can only be taken away after it.
    program = """
import sys, pytorch_lightning
for name in list(sys.modules):
    if name.split(".")[0] in ("transformers", "huggingface_hub"):
        sys.modules[name] = None
from evenfeed.datamodules import AudioCaptioningDataModule
print(sum(len(b["labels"]) for b in AudioCaptioningDataModule(num_workers=1).train_dataloader()))
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.stdout.split() == ["264"], done.stderr
    assert "parallelism" not in done.stderr
