from itertools import islice

import numpy as np
import pytest
import torch

from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.tissue_model import mix
from spectralzoo.simulation.examples import DecompositionExamples, GeneratorExamples, simulate
from spectralzoo.simulation.scanner import Protocol
from spectralzoo.simulation.skeleton_rules import label_skeleton
from spectralzoo.simulation.torso import Torso, procedural_anatomy

BASIS = load_basis()


@pytest.fixture(scope="module")
def torsos():
    return procedural_anatomy(6, first_seed=0)


@pytest.fixture(params=["generator", "decomposition"])
def stream(request, torsos):
    if request.param == "generator":
        return GeneratorExamples([], torsos, BASIS, 96, pixel_mm=2.0)
    return DecompositionExamples([], torsos, BASIS, 48)


def test_examples_repeat_and_their_maps_explain_their_pairs(stream):
    for example, again in islice(zip(stream, stream, strict=True), 60):
        assert all(torch.equal(example[key], again[key]) for key in example)
        fractions = example["fractions"]
        assert fractions.min() >= 0
        assert torch.allclose(fractions.sum(dim=0), torch.ones(1), atol=1e-3)
        explained = mix(fractions[None], torch.from_numpy(BASIS.pair_hu).float())[0]
        unsaturated = example["clean_pair"][1] < BASIS.pair_hu[4, 1]
        assert (explained - example["clean_pair"])[:, unsaturated].abs().max() < 0.01


def test_bone_and_iodine_share_their_ct_numbers(torsos):
    examples = list(islice(GeneratorExamples([], torsos, BASIS, 96, pixel_mm=2.0), 80))
    scans = torch.cat([example["scan"][0] for example in examples])
    bone, iodine = torch.cat([example["fractions"][3:] for example in examples], dim=1)
    for low in (90, 150, 250, 400):
        band = (scans > low) & (scans < 1.3 * low)
        assert 0.1 < (iodine > bone)[band].float().mean() < 0.9


def test_noise_has_the_asked_size_and_is_independent_between_energies(torsos):
    example = simulate(torsos[1], BASIS, Protocol((20, 10)), np.random.default_rng(0), kvp=None)
    noise = (example["pair"] - example["clean_pair"])[0][:, example["fractions"][0, 0] < 0.01]
    assert noise.std(dim=1).tolist() == pytest.approx([20, 10], rel=0.05)
    assert abs(torch.corrcoef(noise)[0, 1]) < 0.05
    assert torch.allclose(example["scan"][0, 0], example["pair"][0].mean(dim=0), atol=1e-3)


def test_an_unenhanced_patient_holds_no_iodine():
    anatomy = Torso(3, enhanced=False).anatomy(0.7)
    example = simulate(anatomy, BASIS, Protocol((10, 10)), np.random.default_rng(0), kvp=120)
    _, _, _, bone, iodine = example["fractions"][0].sum(dim=(1, 2))
    assert iodine < 1e-3 * bone


@pytest.mark.parametrize("level", [0.3, 0.8])
@pytest.mark.parametrize("enhanced", [False, True])
def test_what_the_rules_are_sure_of_is_true(level, enhanced):
    hu, truth = Torso(4, enhanced=enhanced).draw(level, 400, 1.0)
    skeleton, certain = label_skeleton(hu, 1.0, enhanced=enhanced)
    bright = certain & (hu > 120)
    assert (bright & skeleton).sum() > 150
    assert skeleton[bright & truth].mean() > 0.95
    assert not skeleton[bright & (hu < 450) & _far_from(truth)].any()


def _far_from(mask):
    return torch.nn.functional.max_pool2d(torch.tensor(mask)[None].float(), 9, 1, 4)[0].numpy() == 0
