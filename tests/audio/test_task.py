import json
import shutil
import subprocess
import sys

import pytest
import torch
from matplotlib.figure import Figure
from tokenizers import Tokenizer
from torch.nn import functional

from evenfeed.datamodules import AudioCaptioningDataModule
from evenfeed.datamodules.audio.datamodule import SAMPLE
from evenfeed.errors import ConfigError
from evenfeed.tasks import AudioCaptioning
from evenfeed.tasks.audio.model import new_bart
from tests.audio.files import (
    only,
    random_codes,
    read_table,
    whole,
    write_codes,
    write_table,
    write_tones,
)
from tests.commands import ROOT, evenfeed

TASK = "task=audio_captioning"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A short run on a copy of the sample, whose files and cache are then deleted."""
    folder = tmp_path_factory.mktemp("trained")
    root = shutil.copytree(SAMPLE, folder / "data")
    data = f"data.root={root}", f"data.audio_dir={root}", f"data.cache_dir={root}/cache"
    metrics = evenfeed(folder / "run", TASK, *data, "trainer.max_epochs=12")
    shutil.rmtree(root)
    return folder / "run", metrics


@pytest.fixture
def small(tmp_path):
    data = AudioCaptioningDataModule(**write_codes(tmp_path, random_codes(80, 150, 3, num_rvq=3)))
    torch.manual_seed(0)
    return AudioCaptioning(schema=data.get_schema(), width=16).eval(), only(data, "train")


def test_captions_are_learnt_and_the_masked_code_loss_falls(trained):
    run, metrics = trained
    assert metrics["test/test/exact_match"] >= 0.5
    assert (run / "plots/test.png").stat().st_size > 5000
    rows = read_table(next(run.rglob("metrics.csv")))
    losses = [float(row["train/mcm_loss"]) for row in rows if row["train/mcm_loss"]]
    assert sum(losses[-3:]) < 0.85 * sum(losses[:3])


@pytest.mark.parametrize(("name", "epochs", "least"), [("digits", 30, 0.8), ("esc10", 8, 0.55)])
def test_real_held_out_audio_gets_its_class_name(real_data, tmp_path, name, epochs, least):
    tool = [sys.executable, ROOT / "tools/make_audio_tables.py", real_data / "audio", tmp_path]
    subprocess.run(tool, check=True, timeout=60)
    overrides = f"data.train={tmp_path}/{name}.csv", f"trainer.max_epochs={epochs}"
    assert evenfeed(tmp_path / "run", TASK, *overrides)["test/test/exact_match"] >= least


def test_the_checkpoint_alone_tests_and_predicts(trained, tmp_path):
    run, metrics = trained
    ckpt = f"ckpt={run}/checkpoints/best.ckpt"
    tested = evenfeed(tmp_path / "test", "stage=test", ckpt, f"data.test={SAMPLE}/test.csv")
    assert tested == {name: value for name, value in metrics.items() if name.startswith("test")}

    def predict(source):
        evenfeed(tmp_path / "out", "stage=predict", ckpt, f"data.predict={source}")
        return read_table(tmp_path / "out/predictions.csv")

    truth = read_table(SAMPLE / "test.csv")
    rows = predict(SAMPLE / "test.csv")
    assert list(rows[0]) == ["id", "prediction", "probability"]
    assert [row["id"] for row in rows] == [clip["file_path"] for clip in truth]
    right = sum(row["prediction"] == clip["caption"] for row, clip in zip(rows, truth, strict=True))
    assert right / len(truth) == pytest.approx(metrics["test/test/exact_match"])

    (tmp_path / "new").mkdir()
    first = shutil.copy(SAMPLE / rows[0]["id"], tmp_path / "new/z.ogg")
    shutil.copy(SAMPLE / rows[7]["id"], tmp_path / "new/a.ogg")
    listed = [("0012", "new/z.ogg"), ("=1+1", "new/a.ogg"), ("again", "new/z.ogg")]
    table = write_table(tmp_path / "list.csv", ("id", "file"), *listed)
    for source, expected in [
        (first, {str(first): 0}),
        (tmp_path / "new", {"a.ogg": 7, "z.ogg": 0}),
        (table, {"0012": 0, "'=1+1": 7, "again": 0}),
    ]:
        found = predict(source)
        assert [row["id"] for row in found] == list(expected)
        for row, at in zip(found, expected.values(), strict=True):
            assert row["prediction"] == rows[at]["prediction"]
            assert float(row["probability"]) == pytest.approx(float(rows[at]["probability"]), 1e-3)


def test_two_ranks_train_without_masks_and_score_as_one_does(trained, tmp_path):
    rows = [(SAMPLE / row["file_path"], row["caption"]) for row in read_table(SAMPLE / "test.csv")]
    odd = write_table(tmp_path / "odd.csv", ("file_path", "caption"), *rows[:37])
    command = [
        *(sys.executable, "train.py", TASK, f"weights={trained[0]}/checkpoints/best.ckpt"),
        *(f"data.test={odd}", f"data.train={SAMPLE}/train.csv", "data.mask_rate=0"),
        *("trainer.devices=2", "trainer.strategy=ddp", "trainer.max_steps=3"),
        f"output_dir={tmp_path}/two",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    two = json.loads((tmp_path / "two/metrics.json").read_text())
    assert two["test/odd/exact_match"] >= 0.5
    one = evenfeed(tmp_path / "one", "stage=test", f"ckpt={tmp_path}/two/checkpoints/best.ckpt")
    assert one == two


def test_the_encoder_hears_summed_codebooks_words_and_an_unplaced_clip_vector(small):
    task, dataset = small
    network, batch, heard = task.network, whole(dataset), []
    encoder = network.bart.model.encoder
    encoder.layernorm_embedding.register_forward_pre_hook(lambda _, rows: heard.extend(rows[0][0]))
    network(**batch)
    words, positions = encoder.embed_tokens.weight, encoder.embed_positions.weight[2:]
    frame = sum(network.code_embeddings[k, code] for k, code in enumerate(batch["input_ids"][0, 5]))
    torch.testing.assert_close(heard[0], network.clip_projection(batch["clap_embedding"][0]))
    torch.testing.assert_close(heard[1], words[0] + positions[1])
    torch.testing.assert_close(heard[5], frame + positions[5])
    torch.testing.assert_close(heard[82], words[2] + positions[82])


def test_the_loss_is_enclaps(small):
    task, dataset = small
    network, batch = task.network, whole(dataset)
    rows = network.embed(batch["input_ids"], batch["encodec_mask"], batch["clap_embedding"])
    plain = network.bart(
        inputs_embeds=rows, attention_mask=batch["attention_mask"], labels=batch["labels"]
    )
    expected = functional.cross_entropy(plain.logits.mT, batch["labels"], label_smoothing=0.2)
    for book, weight in enumerate([1 / 2, 1 / 4, 1 / 8]):
        logits = network.code_heads[book](plain.encoder_last_hidden_state)
        targets = batch["mcm_labels"][..., book]
        expected += 0.7 * weight * functional.cross_entropy(logits.mT, targets)
    torch.testing.assert_close(task.loss(batch), expected)
    task.loss(batch).backward()
    assert network.code_embeddings.grad[:, 1024].abs().sum(1).all()


def test_a_batch_without_masks_has_a_loss_and_reaches_every_weight(small):
    task, dataset = small
    dataset.mask_rate = 0
    losses = task.network(**whole(dataset))
    losses["loss"].backward()
    assert losses["mcm_loss"] == 0
    assert all(weight.grad.isfinite().all() for weight in task.parameters())


def test_enclap_starts_from_a_pretrained_bart_and_its_tokenizer(tmp_path):
    options = write_codes(tmp_path, random_codes(20, 30, num_rvq=2))
    schema = AudioCaptioningDataModule(**options).get_schema()
    tokenizer = Tokenizer.from_str(schema["tokenizer"])
    tokenizer.add_tokens(["rain", "wind"])
    sizes = {"positions": 1024, "width": 8, "depth": 1, "heads": 1, "dropout": 0.1}
    bart = new_bart(vocab_size=tokenizer.get_vocab_size(), **sizes)
    bart.save_pretrained(tmp_path / "bart")
    tokenizer.save(str(tmp_path / "bart/tokenizer.json"))
    overrides = [TASK, "model=enclap", f"model.pretrained={tmp_path}/bart", "trainer.max_epochs=1"]
    overrides += [f"data.{key}={value}" for key, value in options.items()]
    assert "val/cider_d" in evenfeed(tmp_path / "run", *overrides, f"data.val={options['train']}")
    weights = torch.load(tmp_path / "run/checkpoints/best.ckpt", weights_only=True)["state_dict"]
    learnt = weights["network.bart.lm_head.weight"]
    torch.testing.assert_close(learnt, bart.lm_head.weight, atol=1e-4, rtol=0)
    with pytest.raises(SystemExit, match=r"data\.max_frames=1021"):
        evenfeed(tmp_path / "long", *overrides, "data.max_frames=2000")
    with pytest.raises(ConfigError, match=r"Set data\.tokenizer"):
        AudioCaptioning(schema=schema, pretrained=str(tmp_path / "bart"))


def test_weights_of_another_codec_are_not_taken_over(tmp_path, caplog):
    first, second = (
        AudioCaptioning(schema=AudioCaptioningDataModule(train=table).get_schema(), width=16)
        for table in (write_tones(tmp_path), write_tones(tmp_path, (250, 800), "other.csv"))
    )
    hashes = second.id_hashes.clone()
    second.load_weights(first.state_dict())
    assert torch.equal(first.network.bart.lm_head.weight, second.network.bart.lm_head.weight)
    assert not torch.equal(first.network.code_embeddings, second.network.code_embeddings)
    assert torch.equal(second.id_hashes, hashes)
    assert "untrained" in caplog.text


def test_the_plot_suits_the_captions(small):
    classes, free = Figure().subplots(2)
    predictions = ["a dog barks", "a $cat$"]
    measured = {"predictions": predictions, "references": [["A dog barks."], ["a dog howls"]]}
    small[0].plot(measured, classes)
    assert [text.get_text() for text in classes.get_xticklabels()] == [
        "… barks",
        "… howls",
        "(other)",
    ]
    assert classes.images[0].get_array()[:2].tolist() == [[1, 0, 0], [0, 0, 1]]
    small[0].plot({"predictions": predictions, "references": [["a", "b"], ["c", "d"]]}, free)
    assert sum(bar.get_height() for bar in free.patches) == 2
