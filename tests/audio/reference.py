"""The plain way to make EnCLAP's batches, which tests and the benchmark compare against."""

import numpy as np
import torch
from tokenizers import Tokenizer, models
from transformers import DataCollatorForSeq2Seq, PreTrainedTokenizerFast

CODE_PAD = 1024


def padding_tokenizer(pad_id=1, side="right"):
    vocabulary = {"<pad>" if at == pad_id else f"t{at}": at for at in range(CODE_PAD + 1)}
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.WordLevel(vocabulary, unk_token="t3")),
        pad_token="<pad>",
        padding_side=side,
    )


class PerCodebookCollator:
    """Pads one sequence for each codebook through transformers' own collator, and reshapes."""

    def __init__(self, side="right", **options):
        self.codes = DataCollatorForSeq2Seq(padding_tokenizer(CODE_PAD, side), **options)
        self.text = DataCollatorForSeq2Seq(padding_tokenizer(1, side), **options)

    def __call__(self, examples):
        num_rvq = len(examples[0]["input_ids"][0])
        sequences = [
            {"input_ids": ids.tolist(), "labels": targets.tolist()}
            for example in examples
            for ids, targets in zip(
                np.asarray(example["input_ids"]).T, np.asarray(example["mcm_labels"]).T, strict=True
            )
        ]
        codes = self.codes(sequences)
        # BART's padding id is 1, which is just what encodec_mask is padded with.
        masks = self.text([{"input_ids": np.asarray(e["encodec_mask"]).tolist()} for e in examples])
        captions = [np.asarray(example["labels"]).tolist() for example in examples]
        labels = self.text([{"input_ids": caption, "labels": caption} for caption in captions])
        vectors = np.array([np.asarray(e["clap_embedding"]) for e in examples], np.float32)
        return {
            "input_ids": codes["input_ids"].view(len(examples), num_rvq, -1).transpose(1, 2),
            "mcm_labels": codes["labels"].view(len(examples), num_rvq, -1).transpose(1, 2),
            "attention_mask": masks["attention_mask"],
            "encodec_mask": masks["input_ids"],
            "labels": labels["labels"],
            "clap_embedding": torch.from_numpy(vectors),
        }


def example(codes, random):
    """Wrap ``[frames, codebooks]`` in the special rows, with arbitrary masks and a caption."""
    codes = codes.astype(np.int64)
    masked = random.random(codes.shape) < 0.14
    rows = ((2, 1), (0, 0))
    ids = np.pad(np.where(masked, CODE_PAD, codes), rows)
    ids[-1] = 2
    return {
        "input_ids": ids,
        "mcm_labels": np.pad(np.where(masked, codes, -100), rows, constant_values=-100),
        "attention_mask": np.ones(len(ids), np.int64),
        "encodec_mask": np.pad(np.ones(len(codes), np.int64), rows[0]),
        "labels": np.array([0, *random.integers(4, 1000, random.integers(3, 25)), 2]),
        "clap_embedding": random.normal(size=512).astype(np.float32),
    }


def assert_same_batch(ours, theirs):
    assert set(ours) == set(theirs)
    for key, tensor in theirs.items():
        assert ours[key].dtype == tensor.dtype, key
        assert torch.equal(ours[key], tensor), key
