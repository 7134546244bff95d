"""Resuming in one process, with a user's module and Lightning's own checkpoints."""

import lightning.pytorch
import pytest
import pytorch_lightning as pl
import torch

from evenfeed.datamodules import for_lightning
from evenfeed.errors import ResumeError
from tests.core.numbered import (
    NumberedDataModule,
    Recording,
    SaveEverywhere,
    UserModule,
    fit,
    ids_of,
    new_trainer,
)

FIXED = {"size": 18, "batch_size": 4}
BUDGET = {"size": 18, "max_tokens": 80}


def same_weights(one, other):
    return all(map(torch.equal, one.parameters(), other.parameters()))


def saved_run(folder, data, **options):
    saver = SaveEverywhere(folder)
    return fit(data, callbacks=[saver], **options), saver.saved


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (FIXED, {}),
        (BUDGET, {}),
        ({**FIXED, "held_out": 0}, {}),
        (FIXED, {"max_steps": 100}),
        (FIXED, {"val_check_interval": 2}),
        (FIXED, {"val_check_interval": 3, "check_val_every_n_epoch": None}),
        (FIXED, {"limit_train_batches": 3}),
        (FIXED, {"reload_dataloaders_every_n_epochs": 1}),
        (FIXED, {"accumulate_grad_batches": 2, "val_check_interval": 3}),
    ],
)
def test_exactly_the_unseen_batches_follow_any_checkpoint(tmp_path, data, options):
    unbroken, saved = saved_run(tmp_path, data, max_epochs=3, **options)
    steps = len(unbroken.trained) // 3
    for path, done in saved:
        resumed = fit(data, ckpt=path, max_epochs=3, **options)
        assert resumed.trained == unbroken.trained[done:], path.name
        if done % steps % options.get("accumulate_grad_batches", 1) == 0:
            assert same_weights(resumed, unbroken), path.name


@pytest.mark.parametrize("first_stop", [3, 5])
def test_a_second_resume_remembers_the_first(tmp_path, first_stop):
    unbroken, _ = saved_run(tmp_path / "a", FIXED, max_epochs=3)
    start = tmp_path / f"a/batch-{first_stop}.ckpt"
    for path, done in saved_run(tmp_path / "b", FIXED, ckpt=start, max_epochs=3)[1]:
        resumed = fit(FIXED, ckpt=path, max_epochs=3)
        assert resumed.trained == unbroken.trained[first_stop + done :], path.name
        assert same_weights(resumed, unbroken)


@pytest.mark.parametrize("stop", [3, 5, 7])
def test_a_run_stopped_by_max_steps_goes_on_mid_epoch(tmp_path, stop):
    unbroken, trainer = fit(FIXED), new_trainer(max_steps=stop)
    trainer.fit(UserModule(), NumberedDataModule(**FIXED))
    trainer.save_checkpoint(tmp_path / "stopped.ckpt")
    resumed = fit(FIXED, ckpt=tmp_path / "stopped.ckpt", max_steps=10)
    assert resumed.trained == unbroken.trained[stop:]
    assert resumed.validations == (2 if stop < 5 else 1)
    assert same_weights(resumed, unbroken)


def test_a_batch_that_failed_is_fed_again(tmp_path):
    class Failing(UserModule):
        def training_step(self, batch, batch_idx):
            if batch_idx == 2:
                raise RuntimeError("out of memory")
            return super().training_step(batch, batch_idx)

    saver = pl.callbacks.ModelCheckpoint(tmp_path, filename="failed", save_on_exception=True)
    with pytest.raises(RuntimeError, match="out of memory"):
        new_trainer(callbacks=[saver], enable_checkpointing=True).fit(
            Failing(), NumberedDataModule(**FIXED)
        )
    assert fit(FIXED, ckpt=tmp_path / "failed.ckpt").trained == fit(FIXED).trained[2:]


@pytest.mark.parametrize("persistent", [False, True])
def test_the_number_of_workers_may_change(tmp_path, persistent):
    unbroken, _ = saved_run(tmp_path, BUDGET, max_epochs=3)
    data = {**BUDGET, "num_workers": 2, "persistent_workers": persistent}
    steps = len(unbroken.trained) // 3
    for name, done in [("batch", 2), ("epoch", 2 * steps)]:
        resumed = fit(data, ckpt=tmp_path / f"{name}-{done}.ckpt", max_epochs=3)
        assert resumed.trained == unbroken.trained[done:]


@pytest.mark.parametrize(
    ("before", "change", "advice"),
    [
        (FIXED, {"seed": 1}, "Set seed=0"),
        (FIXED, {"batch_size": 3}, "Set data.batch_size=4 on 1 rank"),
        (FIXED, {"size": 19}, "training data differs"),
        (BUDGET, {"max_tokens": 90}, "Set data.max_tokens=80"),
    ],
)
def test_an_inexact_resume_is_refused_with_both_ways_out(tmp_path, before, change, advice):
    saved_run(tmp_path, before)
    checkpoint, data = tmp_path / "batch-2.ckpt", {**before, **change}
    with pytest.raises(ResumeError, match=f"{advice}.*next_epoch"):
        fit(data, ckpt=checkpoint)
    resumed = fit({**data, "resume": "next_epoch"}, ckpt=checkpoint)
    assert ids_of(resumed.trained, 0) == []
    assert sorted(ids_of(resumed.trained, 1)) == list(range(data["size"]))
    module = UserModule()
    new_trainer().validate(module, NumberedDataModule(**data), checkpoint, verbose=False)
    assert sorted(module.validated) == list(range(5))


@pytest.mark.parametrize(
    ("key", "message"), [("version", "Upgrade evenfeed"), ("plan_digest", "order of records")]
)
def test_state_from_another_version_is_refused(key, message):
    data = NumberedDataModule(**FIXED)
    next(iter(data.train_dataloader()))
    with pytest.raises(ResumeError, match=message):
        NumberedDataModule(**FIXED).load_state_dict({**data.state_dict(), key: 99})


def test_lost_gradients_are_reported(tmp_path, caplog):
    saved_run(tmp_path, FIXED, accumulate_grad_batches=2)
    fit(FIXED, ckpt=tmp_path / "batch-3.ckpt", accumulate_grad_batches=2)
    assert "last 1 batch(es) are lost" in caplog.text


def test_a_hook_that_peeks_at_a_batch_changes_nothing(tmp_path):
    class Peek(SaveEverywhere):
        def on_train_batch_end(self, trainer, *rest):
            next(iter(trainer.datamodule.train_dataloader()))
            super().on_train_batch_end(trainer, *rest)

    unbroken = fit(FIXED, callbacks=[Peek(tmp_path)])
    assert unbroken.trained == fit(FIXED).trained
    assert fit(FIXED, ckpt=tmp_path / "batch-3.ckpt").trained == unbroken.trained[3:]


def test_a_loader_given_without_its_datamodule_resumes(tmp_path):
    class Plain(UserModule):
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def run(**options):
        module, ckpt = Plain(), options.pop("ckpt", None)
        loader = NumberedDataModule(**FIXED).train_dataloader()
        new_trainer(limit_val_batches=0, **options).fit(module, loader, ckpt_path=ckpt)
        return module.trained

    saver = SaveEverywhere(tmp_path)
    unbroken = run(callbacks=[saver])
    for path, done in saver.saved:
        assert run(ckpt=path) == unbroken[done:], path.name


def test_a_hand_written_loop_advances_and_resumes():
    def epoch(data):
        return [batch["ids"].tolist() for batch in data.train_dataloader()]

    unbroken = NumberedDataModule(**FIXED)
    first, second = epoch(unbroken), epoch(unbroken)
    assert first != second
    for done, expected in [(2, [first[2:], second]), (5, [second])]:
        stopped, resumed = NumberedDataModule(**FIXED), NumberedDataModule(**FIXED)
        list(zip(range(done), stopped.train_dataloader(), strict=False))
        resumed.load_state_dict(stopped.state_dict())
        assert [epoch(resumed) for _ in expected] == expected


def test_the_adapter_resumes_a_checkpoint_of_the_other_package(tmp_path):
    class OtherModule(Recording, lightning.pytorch.LightningModule):
        pass

    unbroken, _ = saved_run(tmp_path, FIXED)
    module, trainer = OtherModule(), new_trainer(lightning.pytorch)
    data = for_lightning(NumberedDataModule(**FIXED))
    trainer.fit(module, datamodule=data, ckpt_path=tmp_path / "batch-3.ckpt")
    assert module.trained == unbroken.trained[3:]
    trainer.save_checkpoint(tmp_path / "other.ckpt")
    assert torch.load(tmp_path / "other.ckpt")["NumberedDataModule"]["finished"]
