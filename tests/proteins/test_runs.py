"""Protein tasks from the command line, with every kind of model."""

import csv

import numpy as np
import pytest
import torch
import transformers
from torch.testing import assert_close

from evenfeed import datamodules, tasks
from evenfeed.datamodules import Vocabulary
from evenfeed.datamodules.storage.fasta import read_fasta
from evenfeed.errors import ConfigError
from tests.commands import QUICK, evenfeed

ESM = "facebook/esm2_t6_8M_UR50D"
QUIET = "trainer.enable_progress_bar=false"
SMALL = (*QUICK, QUIET, "model.width=16", "data.batch_size=2")
METRICS = {
    "secondary_structure": "q3",
    "masked_language_modeling": "perplexity",
    "language_modeling": "perplexity",
    "fluorescence": "spearman",
    "remote_homology": "accuracy",
    "contact_prediction": "precision_l5_sep24",
    "trrosetta": "precision_l5_sep6",
}


@pytest.fixture(scope="module")
def tiny_esm(tmp_path_factory):
    """A folder with ESM-2's tokenizer and an untrained model that takes 30 residues."""
    folder = tmp_path_factory.mktemp("esm")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.AutoConfig.from_pretrained(
        ESM, num_hidden_layers=1, max_position_embeddings=34, **sizes
    )
    transformers.EsmForMaskedLM(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(ESM).save_pretrained(folder)
    return folder


@pytest.fixture
def queries(tmp_path):
    (path := tmp_path / "queries.fasta").write_text(f">long\n{'MKVLAGHEW' * 5}\n>q\nMKVLA\n")
    return path


def predictions(folder):
    with (folder / "predictions.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("task", "model"),
    [
        *((task, "esm2") for task in METRICS),
        *((task, "lstm") for task in ("language_modeling", "remote_homology", "trrosetta")),
        *((task, "transformer") for task in ("fluorescence", "masked_language_modeling")),
    ],
)
def test_each_model_trains_and_predicts_or_is_refused(tmp_path, queries, tiny_esm, task, model):
    options = [f"task={task}", f"model={model}", *SMALL]
    options += [f"model.pretrained={tiny_esm}"] * (model == "esm2")
    if task == "trrosetta" or (task, model) == ("language_modeling", "esm2"):
        with pytest.raises(SystemExit, match="Use model=cnn"):
            evenfeed(tmp_path, *options)
        return
    assert evenfeed(tmp_path, *options)[f"test/sample/{METRICS[task]}"] is not None
    checkpoint = f"ckpt={tmp_path}/checkpoints/best.ckpt"
    evenfeed(tmp_path / "p", "stage=predict", checkpoint, f"data.predict={queries}", QUIET)
    rows = predictions(tmp_path / "p")
    assert [row["id"] for row in rows] == ["long", "q"]
    if task == "secondary_structure":
        assert [len(row["prediction"]) for row in rows] == [45, 5]
        assert set(rows[1]["prediction"]) <= set("HEC")
    if task == "contact_prediction":
        assert np.load(tmp_path / "p/contacts.npz")["long"].shape == (45, 45)
        assert (tmp_path / "plots/sample.png").exists()


def test_fine_tuning_moves_pretrained_weights_at_their_own_rate(tmp_path, tiny_esm):
    options = ["task=stability", "model=esm2", f"model.pretrained={tiny_esm}", "model.frozen=false"]
    evenfeed(tmp_path, *options, *SMALL, "trainer.max_epochs=2", "model.warmup_steps=0")
    tuned = torch.load(tmp_path / "checkpoints/last.ckpt", weights_only=True)["state_dict"]
    key = "embeddings.word_embeddings.weight"
    before = transformers.AutoModel.from_pretrained(tiny_esm).state_dict()[key]
    # Adam moves a weight by about the learning rate in each of the four steps.
    assert 5e-5 < (tuned[f"backbone.model.{key}"] - before).abs().max() < 3e-4


def test_trrosetta_predicts_from_alignments_and_from_sequences(tmp_path, queries):
    evenfeed(tmp_path, "task=trrosetta", "model=cnn", *SMALL)
    (tmp_path / "family.a3m").write_text(">q\nMKVLAGHEW\n>a\nMRVaaL-GHEW\n")
    files = f"data.predict=[{tmp_path}/family.a3m,{queries}]"
    evenfeed(tmp_path / "p", "stage=predict", f"ckpt={tmp_path}/checkpoints/best.ckpt", files)
    maps = np.load(tmp_path / "p/contacts.npz")
    assert {name: len(maps[name]) for name in maps} == {"family": 9, "long": 45, "q": 5}
    pairs = set(predictions(tmp_path / "p")[0]["prediction"].split())
    assert pairs == {"1-7", "1-8", "1-9", "2-8", "2-9", "3-9"}


def test_embed_writes_esms_own_vectors_a_row_for_each_residue(tmp_path):
    text = f">a\nMKVLA\n>file\nMK\n>a\nMV\n>long\n{'A' * 1023}\n"
    (path := tmp_path / "a.fasta").write_text(text)
    options = ["task=embed", "model=esm2", f"data.predict={path}", QUIET]
    evenfeed(tmp_path, *options, "model.pooling=none")
    vectors = np.load(tmp_path / "embeddings.npz")
    assert {key: len(vectors[key]) for key in vectors} == {
        "a": 5,
        "file": 2,
        "a#2": 2,
        "long": 1023,
    }
    assert [row["prediction"] for row in predictions(tmp_path)] == list(vectors)
    tokens = transformers.AutoTokenizer.from_pretrained(ESM)("MKVLA", return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(ESM)(**tokens)[0][0, 1:-1]
    assert_close(torch.from_numpy(vectors["a"]), expected, atol=1e-4, rtol=0)


def test_embed_pools_the_encoder_of_another_run(tmp_path, queries):
    evenfeed(tmp_path, "task=masked_language_modeling", *SMALL)
    options = ["task=embed", f"data.predict={queries}", f"weights={tmp_path}/checkpoints/best.ckpt"]
    evenfeed(tmp_path / "mean", *options, "model.width=16", "seed=1")
    evenfeed(tmp_path / "none", *options, "model.width=16", "model.pooling=none")
    mean, each = (np.load(tmp_path / f"{name}/embeddings.npz")["q"] for name in ("mean", "none"))
    assert_close(mean, each.mean(0))
    with pytest.raises(SystemExit, match="another encoder"):
        evenfeed(tmp_path / "other", *options)


def test_the_table_of_a_transformers_tokenizer_gives_its_output(real_data, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(ESM)
    records = read_fasta(real_data / "proteins/fasta/esm_some_proteins.fasta")
    sequences = [sequence for _, sequence in records] + ["ABCDEFGHIJKLMNOPQRSTUVWXYZ-."]
    (path := tmp_path / "a.csv").write_text("sequence\n" + "\n".join(sequences))
    expected = tokenizer(sequences, padding=True, return_tensors="pt")
    for given in (ESM, tokenizer):
        batch = datamodules.EmbedDataset(path, given).batch(np.arange(len(sequences)))
        assert_close(batch["input_ids"], expected["input_ids"])
        assert_close(batch["input_mask"], expected["attention_mask"])
    # The tokenizer merges neighbouring unknown letters, which would shift the labels.
    assert len(Vocabulary.of(ESM).encode("AJJA")) == 6


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize(
    ("name", "data"),
    [("SequenceRegression", "Stability"), ("MaskedLanguageModeling", "MaskedLanguageModeling")],
)
def test_exactly_the_trainable_parameters_get_gradients(tiny_esm, name, data, frozen):
    data = getattr(datamodules, f"{data}DataModule")(tokenizer=tiny_esm, batch_size=2)
    options = {"encoder": "pretrained", "pretrained": str(tiny_esm), "frozen": frozen}
    task = getattr(tasks, name)(schema=data.get_schema(), **options)
    task.loss(next(iter(data.val_dataloader()))).backward()
    assert all(p.requires_grad == (p.grad is not None) for p in task.parameters())
    assert any(p.requires_grad for p in task.backbone.model.base_model.parameters()) != frozen


def test_a_frozen_encoder_runs_once_for_each_sequence_until_its_weights_change(tiny_esm):
    data = datamodules.StabilityDataModule(tokenizer=tiny_esm, batch_size=4)
    options = {"schema": data.get_schema(), "encoder": "pretrained", "pretrained": str(tiny_esm)}
    task, batch, calls = tasks.SequenceRegression(**options), next(iter(data.val_dataloader())), []
    task.backbone.model.register_forward_hook(lambda *_: calls.append(1))
    first = task.encode(batch)
    task.load_state_dict(task.state_dict())
    assert_close(task.encode({key: value.flip(0) for key, value in batch.items()}), first.flip(0))
    assert len(calls) == 1
    uncached = tasks.SequenceRegression(**options, feature_cache_gb=0).encode(batch)
    assert_close(first, uncached, atol=5e-3, rtol=0)
    task.load_state_dict({key: 2 * value for key, value in task.state_dict().items()})
    assert not torch.allclose(task.encode(batch), first)


def test_a_model_refuses_another_vocabulary_and_a_folder_without_weights(tiny_esm, tmp_path):
    options = {"schema": datamodules.StabilityDataModule().get_schema(), "encoder": "pretrained"}
    with pytest.raises(ConfigError, match=r"Set data\.tokenizer="):
        tasks.SequenceRegression(pretrained=str(tiny_esm), **options)
    with pytest.raises(ConfigError, match="could not be loaded"):
        tasks.SequenceRegression(pretrained=str(tmp_path), **options)
