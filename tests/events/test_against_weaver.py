"""weaver-core's own loader is the oracle."""

import logging
import shutil
from unittest import mock

import awkward as ak
import numpy as np
import pytest
import tables
import torch
import yaml
from torch.utils.data import DataLoader
from weaver.utils.dataset import SimpleIterDataset

from evenfeed.datamodules.events.datamodule import SAMPLES
from tests.events.files import assert_equal_batches, ids, module

logging.getLogger("weaver").setLevel(logging.ERROR)

RICH = """
selection: jet_pt > 520
test_time_selection: >
  (jet_mass > 40) &
  (ak.num(part_px) >= 12)
file_magic:
  sample_kind: {QCD_: 5, Top_: 7}
new_variables:
  part_mask: ak.ones_like(part_energy)
  part_pt: np.hypot(part_px, part_py)
  logptrel: np.log(part_pt / jet_pt)
  half_nan: np.sqrt(part_deta)
  clipped: _clip(part_dphi, -0.1, 0.1)
  charged: (part_charge != 0) & ~(part_pt < 1)
  signed: ak.where(part_charge > 0, part_pt, -part_pt ** 2 / math.pi)
  hard_pt: part_pt[part_pt > 100]
  leading: part_pt[:, 0]
  total: ak.sum(part_pt, axis=1)
  padded: _pad(part_deta, 10, 3)
  cycled: _repeat_pad(part_dphi, 20)
  reordered: _batch_gather(part_pt, _batch_argsort(part_deta))
  joined: _concat([part_px, part_py], axis=1)
  p4: _p4_from_pxpypze(part_px, part_py, part_pz, part_energy)
  part_eta: p4.eta
  jet_phi: jet_phi
inputs:
  wrapped:
    length: 40
    pad_mode: wrap
    vars: [[logptrel, -5, 0.6, -1, 1], half_nan, [clipped, null], charged, [signed, 0, 0.01]]
  pf_mask: {length: 40, vars: [part_mask]}
  filled:
    length: 30
    vars: [[reordered, 2, 0.1, -5, 5, -9], [part_eta, null, 1, -5, 5, 7], part_charge]
  often_empty: {length: 3, pad_mode: wrap, vars: [hard_pt]}
  uneven: {length: 20, vars: [[joined, 1, 0.1], [part_pz, null, 1, 0, 0, 4], jet_eta]}
  whole_jet: {length: null, vars: [[leading, 100, 0.01], total, jet_phi, sample_kind]}
  lone: {length: null, vars: [[jet_energy, 500, 0.01]]}
  dense: {length: 10, vars: [[padded, 0, 2]]}
  as_it_is: {length: null, vars: [cycled]}
labels:
  type: custom
  value: {kind: label_Top + 2 * label_Wqq, target: jet_mass / jet_pt}
observers: [jet_id, jet_mass, jet_nparticles]
"""


def theirs(paths, config, **options):
    options = {"for_training": False, "fetch_step": 1, "async_load": False, **options}
    with mock.patch("time.sleep"):  # it pauses after a warning
        return SimpleIterDataset({"_": sorted(map(str, paths))}, str(config), **options)


def saved(tmp_path, text):
    text = text if isinstance(text, str) else yaml.safe_dump(text, sort_keys=False)
    (tmp_path / "data.yaml").write_text(text)
    return tmp_path / "data.yaml"


def compare(paths, config):
    paths = sorted(paths)
    ours = module(config=config, test=paths, batch_size=100).test_dataloader()
    assert_equal_batches(ours, DataLoader(theirs(paths, config), batch_size=100))


@pytest.mark.parametrize("folder", ["test", "val_root"])
def test_the_jets_give_equal_tensors(real_data, tmp_path, folder):
    config = shutil.copy(real_data / "events/jets.yaml", tmp_path)
    compare((real_data / "events/jets_pythia" / folder).iterdir(), config)


def test_the_bundled_yaml_gives_equal_tensors(tmp_path):
    compare((SAMPLES / "jets/val").iterdir(), shutil.copy(SAMPLES / "jets.yaml", tmp_path))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("folder", ["val", "val_root"])
def test_every_kind_of_variable_gives_equal_tensors(real_data, tmp_path, folder):
    compare((real_data / "events/jets_pythia" / folder).iterdir(), saved(tmp_path, RICH))


def test_cms_nanoaod_gives_equal_tensors(real_data, tmp_path):
    config = {
        "treename": "Events",
        "branch_magic": {"Missing": "MET"},
        "selection": "nJet > 0",
        "inputs": {
            "jets": {"length": 6, "vars": [["Jet_pt", 30, 0.02], "Jet_eta", "Jet_hadronFlavour"]},
            "event": {"length": None, "vars": ["Missing_pt", "nMuon"]},
        },
        "labels": {"type": "custom", "value": {"b": "ak.sum(Jet_hadronFlavour == 5, axis=1)"}},
        "observers": ["nJet"],
    }
    paths = list((real_data / "events/cms_opendata").glob("*.root"))
    path = saved(tmp_path, config)
    ((inputs, labels, observers),) = module(
        config=path, test=paths, batch_size=200
    ).test_dataloader()
    assert (observers["nJet"].long().sum(), labels["b"].sum()) == (537, 6)
    rows = list(theirs(paths, path))
    for name, tensor in inputs.items():
        np.testing.assert_array_equal(tensor, np.stack([row[0][name] for row in rows]))


def test_a_pytables_file_with_blosc_gives_equal_tensors(tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.normal(size=(1500, 5)),
        "m": rng.random(1500),
        "y": rng.integers(0, 2, 1500),
    }
    with tables.open_file(tmp_path / "a.h5", "w") as file:
        for name, values in columns.items():
            file.create_carray("/", name, obj=values, filters=tables.Filters(5, "blosc:lz4"))
    config = {
        "inputs": {
            "x": {"length": 5, "vars": [["x", 0.5, 3]]},
            "m": {"length": None, "vars": ["m"]},
        },
        "labels": {"type": "custom", "value": {"y": "y"}},
    }
    compare([tmp_path / "a.h5"], saved(tmp_path, config))


@pytest.fixture
def jets(real_data):
    config = yaml.safe_load((real_data / "events/jets.yaml").read_text())
    return sorted((real_data / "events/jets_pythia/val").iterdir()), config


def test_auto_scaling_is_weavers_and_its_auto_yaml_is_read(jets, tmp_path):
    paths, config = jets
    config["preprocess"] = {"method": "auto", "data_fraction": 0.3}
    config["selection"] = "jet_mass > 50"
    config["inputs"] = {"x": {"length": 8, "vars": ["log_pt", "part_deta", ["part_px", None]]}}
    path = saved(tmp_path, config)
    ours = module(paths, path, test=paths, batch_size=100)
    theirs(paths, path, for_training=True)
    (written,) = tmp_path.glob("*.auto.yaml")
    expected = list(DataLoader(theirs(paths, written), batch_size=100))
    torch.testing.assert_close(list(map(list, ours.test_dataloader())), expected)
    compare(paths, written)


@pytest.mark.parametrize(
    "options",
    [
        {"reweight_method": "flat"},
        {"reweight_method": "ref", "class_weights": [2, 1, 1]},
        {
            "reweight_method": "flat",
            "reweight_discard_under_overflow": False,
            "reweight_threshold": 30,
        },
        {"reweight_method": "flat", "reweight_basewgt": "jet_energy / 1000"},
    ],
)
def test_weights_are_weavers(jets, tmp_path, options):
    paths, config = jets
    config["weights"] = {
        "use_precomputed_weights": False,
        "reweight_vars": {"jet_pt": [510, 550, 600, 690], "jet_mass": [20, 80, 160, 250]},
        "reweight_classes": ["label_QCD", "label_Top", "label_Wqq"],
        **options,
    }
    path = saved(tmp_path, config)
    data = module(paths, path)
    table = data.datasets("train")["train"]._draw.table
    peer = theirs(paths, path, for_training=True)
    np.testing.assert_allclose(
        table, np.stack(list(peer.config.reweight_hists.values())), rtol=1e-5
    )
    (written,) = tmp_path.glob("*.auto.yaml")
    np.testing.assert_allclose(
        module(paths, written).datasets("train")["train"]._draw.table, table, rtol=1e-5
    )
    labels = torch.cat([labels["_label_"] for _, labels, _ in data.train_dataloader()])
    shares = np.array(options.get("class_weights", [1, 1, 1]))
    if "reweight_basewgt" not in options:
        np.testing.assert_allclose(
            labels.bincount() / len(labels), shares / shares.sum(), atol=0.01
        )


def test_the_held_out_rows_are_weavers(jets, tmp_path):
    paths, config = jets
    path = saved(tmp_path, config)
    peer = theirs(paths, path, load_range_and_fraction=((0.8, 1), 1, 1))
    held_out = module(paths, path, val_fraction=0.2).val_dataloader()
    assert sorted(ids(held_out)) == sorted(observers["jet_id"] for _, _, observers in peer)


def test_observed_lists_stay_lists(jets, tmp_path):
    paths, config = jets
    path = saved(tmp_path, {**config, "observers": ["part_charge"]})
    ours = next(iter(module(config=path, test=paths, batch_size=20).test_dataloader()))
    peer = next(iter(DataLoader(theirs(paths, path), batch_size=20)))
    assert ak.to_list(ours[2]["part_charge"]) == ak.to_list(peer[2]["part_charge"])
