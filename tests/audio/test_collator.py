import numpy as np
import pytest
import torch
from transformers import DataCollatorForSeq2Seq, Trainer, TrainingArguments

from evenfeed.datamodules import AudioCaptioningDataModule, DataCollatorForEnClapBart
from evenfeed.errors import ConfigError, DataError
from evenfeed.tasks import AudioCaptioning
from tests.audio.files import only, random_codes, write_codes
from tests.audio.reference import PerCodebookCollator, assert_same_batch, example, padding_tokenizer


def examples_of(arrays):
    random = np.random.default_rng(0)
    return [example(codes, random) for codes in arrays]


def test_equals_per_codebook_collation_on_real_encodec_arrays(real_data):
    paths = sorted((real_data / "audio/encodec_bark/codes").glob("*.npy"))
    assert len(paths) == 130
    examples = examples_of([np.load(path) for path in paths])
    ours, plain = DataCollatorForEnClapBart(padding_tokenizer(), num_rvq=8), PerCodebookCollator()
    for start in range(0, len(examples), 32):
        assert_same_batch(ours(examples[start : start + 32]), plain(examples[start : start + 32]))


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pad_to_multiple_of": 8},
        {"padding": "max_length", "max_length": 70},
        {"padding": "max_length", "max_length": 70, "pad_to_multiple_of": 16},
        {"label_pad_token_id": -1},
    ],
)
def test_equals_per_codebook_collation_for_16_codebooks(options, side):
    examples = examples_of(random_codes(1, 40, 17, 58))
    ours = DataCollatorForEnClapBart(padding_tokenizer(side=side), **options)
    assert isinstance(ours, DataCollatorForSeq2Seq)
    assert_same_batch(ours(examples), PerCodebookCollator(side, **options)(examples))


@pytest.mark.parametrize("convert", [np.ndarray.tolist, torch.from_numpy])
def test_takes_lists_and_tensors_and_drops_other_keys(convert):
    examples = examples_of(random_codes(5, 9))
    converted = [{"name": "x", **{k: convert(v) for k, v in each.items()}} for each in examples]
    collate = DataCollatorForEnClapBart(padding_tokenizer())
    assert_same_batch(collate(converted), collate(examples))


def test_targets_and_attention_are_optional_and_numpy_is_offered():
    examples = examples_of(random_codes(5, 9))
    collate = DataCollatorForEnClapBart(padding_tokenizer())
    full = collate(examples)
    for each in examples:
        del each["mcm_labels"], each["labels"], each["attention_mask"]
    batch = collate(examples, return_tensors="np")
    assert set(batch) == {"input_ids", "attention_mask", "encodec_mask", "clap_embedding"}
    for key, array in batch.items():
        assert isinstance(array, np.ndarray)
        assert np.array_equal(array, full[key])


def test_nothing_is_truncated():
    collate = DataCollatorForEnClapBart(padding_tokenizer(), padding="max_length", max_length=30)
    batch = collate(examples_of(random_codes(50, 4)))
    assert batch["input_ids"].shape == (2, 53, 16)
    assert batch["labels"].shape == (2, 30)


@pytest.mark.parametrize("frames", [7, 8])
def test_a_wrong_codebook_count_is_named_and_the_tokenizer_stays_as_it_was(frames):
    tokenizer = padding_tokenizer()
    collate = DataCollatorForEnClapBart(tokenizer)
    collate(examples_of(random_codes(frames)))
    with pytest.raises(DataError, match=rf"\({frames + 3}, 8\), but num_rvq=16"):
        collate(examples_of(random_codes(frames, num_rvq=8)))
    assert (tokenizer.pad_token_id, tokenizer.pad_token) == (1, "<pad>")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encodec_mask": None}, "Example 1 has no 'encodec_mask'"),
        ({"mcm_labels": None}, "Example 1 has no 'mcm_labels'"),
        ({"encodec_mask": [0, 1]}, r"encodec_mask of shape \(2,\)"),
        ({"mcm_labels": np.zeros((12, 1))}, "mcm_labels of shape"),
        ({"clap_embedding": [1.0]}, "clap_embedding of shape"),
        ({"input_ids": [[1, 2], [3]]}, "differ in length"),
    ],
)
def test_inconsistent_examples_are_refused(change, message):
    first, second = examples_of(random_codes(5, 9))
    with pytest.raises(DataError, match=message):
        DataCollatorForEnClapBart(padding_tokenizer())([first, second | change])


def test_padding_options_that_cannot_work_are_refused():
    with pytest.raises(ConfigError, match="Set max_length"):
        DataCollatorForEnClapBart(padding_tokenizer(), padding="max_length")
    with pytest.raises(DataError, match="padding=True"):
        DataCollatorForEnClapBart(padding_tokenizer(), padding=False)(
            examples_of(random_codes(5, 9))
        )


def test_transformers_trainer_learns_through_it(tmp_path):
    data = AudioCaptioningDataModule(**write_codes(tmp_path, random_codes(20, 31, 12, num_rvq=2)))
    torch.manual_seed(0)
    trainer = Trainer(
        model=AudioCaptioning(schema=data.get_schema(), width=16).network,
        args=TrainingArguments(
            tmp_path / "out",
            max_steps=20,
            learning_rate=0.01,
            logging_steps=5,
            save_strategy="no",
            use_cpu=True,
            disable_tqdm=True,
        ),
        train_dataset=only(data, "train"),
        data_collator=DataCollatorForEnClapBart(padding_tokenizer(), num_rvq=2),
    )
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < losses[0] - 1
