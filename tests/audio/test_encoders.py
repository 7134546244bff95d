"""EnCodec and CLAP are tested as small random models of the real classes."""

import shutil
from unittest import mock

import numpy as np
import pytest
import soundfile
import torch
from transformers import ClapConfig, ClapFeatureExtractor, ClapModel, EncodecConfig, EncodecModel

from evenfeed.datamodules import AudioCaptioningDataModule
from evenfeed.datamodules.audio.fitted_codec import FittedCodec, log_mel
from evenfeed.datamodules.audio.pretrained import PretrainedEncoders
from evenfeed.datamodules.audio.sound import Sound, read_sound
from evenfeed.errors import ConfigError
from tests.audio.files import only, random_codes, tone, whole, write_codes, write_table, write_tones


def save_encodec(folder, seed=0):
    torch.manual_seed(seed)
    config = EncodecConfig(hidden_size=8, codebook_dim=8, num_filters=2, num_lstm_layers=1)
    model = EncodecModel(config).eval()
    with torch.no_grad():
        frames = model.encoder(torch.randn(1, 1, 1024 * 320) * 0.3)[0].T
    # Codebooks start as zeros, which would make every code 0.
    for book, layer in enumerate(model.quantizer.layers):
        layer.codebook.embed.copy_(frames if book == 0 else torch.randn(1024, 8) * frames.std(0))
    model.save_pretrained(folder)
    return folder


def save_clap(folder, fused):
    torch.manual_seed(0)
    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    audio = {"patch_embeds_hidden_size": 4, "hidden_size": 32, "enable_fusion": fused}
    config = ClapConfig(
        text_config={**small, "vocab_size": 10, "intermediate_size": 8},
        audio_config={**audio, "depths": [1] * 4, "num_attention_heads": [1] * 4},
    )
    ClapModel(config).save_pretrained(folder)
    ClapFeatureExtractor(truncation="fusion" if fused else "rand_trunc").save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {"encodec": save_encodec(folder / "encodec"), "clap": save_clap(folder / "clap", True)}


def test_codes_and_vectors_are_those_of_the_models(tmp_path, models):
    table = write_tones(tmp_path, (200, 900))
    soundfile.write(tmp_path / "200.wav", tone(200, rate=24_000), 24_000)
    soundfile.write(tmp_path / "900.wav", tone(900, rate=48_000), 48_000)
    data = AudioCaptioningDataModule(train=table, val=table, **models)
    batch = whole(only(data, "val"))
    assert batch["input_ids"].shape == (2, 38 + 3, 16)
    assert (data.get_schema()["codebook_size"], data.get_schema()["vector_width"]) == (1024, 512)
    wave = torch.from_numpy(soundfile.read(tmp_path / "200.wav", dtype="float32")[0])
    encoded = EncodecModel.from_pretrained(models["encodec"]).encode(wave[None, None], bandwidth=12)
    assert encoded.audio_codes.unique().numel() > 20
    assert torch.equal(batch["input_ids"][0, 2:-1], encoded.audio_codes[0, 0].T)
    extractor = ClapFeatureExtractor.from_pretrained(models["clap"])
    wave = soundfile.read(tmp_path / "900.wav")[0]
    inputs = extractor(wave, sampling_rate=48_000, return_tensors="pt")
    vector = ClapModel.from_pretrained(models["clap"]).get_audio_features(**inputs).pooler_output
    torch.testing.assert_close(batch["clap_embedding"][1], vector[0])


@pytest.mark.parametrize("fused", [True, False])
def test_clips_of_any_length_encode_alike_whatever_the_global_generator(tmp_path, models, fused):
    encoders = PretrainedEncoders(models["encodec"], save_clap(tmp_path, fused), num_rvq=3)
    sound = Sound(tone(300, seconds=11, rate=8000).astype(np.float32), 8000)
    np.random.seed(1)
    codes, first = encoders.encode(sound)
    assert np.random.random() == np.random.RandomState(1).random()
    assert np.array_equal(encoders.encode(sound)[1], first)
    assert codes.shape == (11 * 75, 3)
    assert encoders.encode(Sound(np.ones(1, np.float32), 96_000))[0].shape == (1, 3)


@pytest.mark.parametrize("kind", [FittedCodec, PretrainedEncoders])
def test_the_cache_equals_direct_encoding_and_follows_its_inputs(tmp_path, models, kind):
    """https://github.com/jaeyeonkim99/EnCLAP/issues/8"""
    table, options = write_tones(tmp_path / "clips", (200, 900)), {}
    if kind is PretrainedEncoders:
        options = {**models, "encodec": shutil.copytree(models["encodec"], tmp_path / "encodec")}

    def through_the_cache(**changes):
        """Return how many clips had to be encoded."""
        with mock.patch.object(kind, "encode", autospec=True, side_effect=kind.encode) as encode:
            data = AudioCaptioningDataModule(train=table, mask_rate=0, **options, **changes)
            first = only(data, "train")[0]
        codec = data.get_schema()["fitted_codec"]
        direct = FittedCodec(codec) if codec else kind(**options, num_rvq=data.num_rvq or 16)
        codes, vector = direct.encode(read_sound(tmp_path / "clips/200.wav"))
        assert np.array_equal(first["input_ids"][2:-1], codes)
        assert np.array_equal(first["clap_embedding"], vector)
        return encode.call_count

    assert through_the_cache() == 2
    assert through_the_cache(seed=1, max_frames=99) == 0
    table.write_text(table.read_text().replace("low", "deep"))
    assert through_the_cache() == 0
    assert through_the_cache(num_rvq=3) == 2
    soundfile.write(tmp_path / "clips/200.wav", tone(200), 22_050)
    assert through_the_cache() == 2
    if kind is FittedCodec:
        assert through_the_cache(sample_rate=8000) == 2
        assert through_the_cache(frame_rate=75) == 2
    else:
        save_encodec(options["encodec"], seed=1)
        assert through_the_cache() == 2


def test_a_model_of_precomputed_codes_reads_sound_given_the_encoders(tmp_path, models):
    options = write_codes(tmp_path, random_codes(5, num_rvq=8))
    schema = AudioCaptioningDataModule(**options).get_schema()
    write_tones(tmp_path / "new", [200])
    data = AudioCaptioningDataModule(**options, **models, schema=schema, predict=tmp_path / "new")
    assert whole(only(data, "predict"))["input_ids"].shape == (1, 41, 8)
    with pytest.raises(ConfigError, match=r"Set data\.encodec"):
        AudioCaptioningDataModule(schema=schema, predict=tmp_path / "new").setup("predict")


def test_encoders_that_cannot_work_are_refused(tmp_path, models):
    table = write_tones(tmp_path, [200])
    fitted = AudioCaptioningDataModule(train=table).get_schema()
    for changes, message in [
        ({"encodec": models["clap"]}, "a clap model, not encodec"),
        ({"clap": tmp_path}, "data.clap=.* could not be loaded"),
        ({"clap": tmp_path / "typo"}, "data.clap=.* could not be loaded"),
        ({"num_rvq": 33}, "has 32 codebooks"),
        ({"encoder_device": "abacus"}, "encoder_device"),
        ({"schema": fitted}, "its own fitted codec"),
    ]:
        with pytest.raises(ConfigError, match=message):
            AudioCaptioningDataModule(train=table, **models | changes).setup("fit")


def test_container_rate_channels_and_gain_barely_change_a_clip(tmp_path):
    train = write_tones(tmp_path)
    soundfile.write(tmp_path / "a.flac", tone(450, rate=44_100) / 4, 44_100)
    right_only = np.outer(tone(450, rate=48_000), [0, 1])
    soundfile.write(tmp_path / "b.WAV", right_only, 48_000, "PCM_24")
    soundfile.write(tmp_path / "c.ogg", tone(450, rate=22_050), 22_050)
    soundfile.write(tmp_path / "d.wav", tone(450, rate=8000), 8000)
    names = [("a.flac",), ("b.WAV",), ("c.ogg",), ("d.wav",)]
    data = AudioCaptioningDataModule(
        train=train, predict=write_table(tmp_path / "new.csv", ("path",), *names)
    )
    known, new = whole(only(data, "train")), whole(only(data, "predict"))
    assert new["attention_mask"].sum(1).tolist() == [13 + 3] * 4
    distances = torch.cdist(new["clap_embedding"], known["clap_embedding"])
    assert (distances[:, 2] < distances[:, [0, 1, 3, 4, 5]].min(1).values / 3).all()


def test_each_codebook_lowers_the_error_on_real_unseen_speech(real_data):
    clips = real_data / "audio/fsdd"
    data = AudioCaptioningDataModule(train=clips / "clips.csv", caption_column="word")
    assert {name: len(d) for name, d in data.splits().items()} == {"train": 480, "test/test": 120}
    state = data.get_schema()["fitted_codec"]
    sound = read_sound(clips / "recordings/7_george_0.wav")
    codes = FittedCodec(state).encode(sound)[0]
    parts = state["codebooks"].numpy()[np.arange(4), codes]
    frames = log_mel(sound, 16_000, 25)
    errors = ((frames[:, None] - parts.cumsum(1)) ** 2).mean((0, 2))
    assert (np.diff(errors) < 0).all()
    assert errors[-1] < frames.var() / 20


def test_silence_and_single_samples_are_clips_too(tmp_path):
    table = write_tones(tmp_path, (200, 300))
    soundfile.write(tmp_path / "200.wav", np.zeros(4000), 8000)
    soundfile.write(tmp_path / "300.wav", [0.5], 96_000)
    dataset = only(AudioCaptioningDataModule(train=table), "train")
    assert dataset.lengths.tolist() == [16, 4]
    assert whole(dataset)["clap_embedding"].isfinite().all()
