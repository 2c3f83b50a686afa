import numpy as np
import pytest
import torch

from extractors.backbones import BACKBONES
from extractors.backbones.model_zoo import hub
from extractors.errors import ExtractorError
from extractors.extractor import Extractor
from extractors.heads import kinetics_probabilities
from extractors.weights import make_recipe, resolve_weights


@pytest.mark.parametrize(
    ("backbone", "build", "step", "softmax"),
    [("i3d-r50", hub.i3d_r50, 2, True), ("x3d-m", hub.x3d_m, 1, False)],
)
def test_features_and_classifier_make_up_the_whole_model(tmp_path, backbone, build, step, softmax):
    torch.manual_seed(1)
    model = build().eval().requires_grad_(False)
    # As built, the last norm of each block is 0, which would switch the block off.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm3d):
            module.weight.clamp_(min=0.3)
    model.blocks[-1].proj.weight.normal_(std=0.3)
    name = BACKBONES[backbone].files["rgb"][0].name
    torch.save({"model_state": model.state_dict()}, tmp_path / name)
    frames = np.random.default_rng(0).integers(0, 256, (17, 224, 240, 3), np.uint8)

    weights = resolve_weights(backbone, ["rgb"], str(tmp_path))
    recipe = make_recipe(backbone, weights)
    features = Extractor(recipe, weights, "cpu").extract(frames, ["rgb"])["rgb"]
    _, probabilities = kinetics_probabilities(recipe, weights)

    clip = (torch.tensor(frames[None, :16:step, :, 8:232]) / 255 - 0.45) / 0.225
    output = model(clip.permute(0, 4, 1, 2, 3))
    assert features.shape == (1, BACKBONES[backbone].width)
    expected = output.softmax(dim=1) if softmax else output
    np.testing.assert_allclose(probabilities(features), expected, rtol=1e-3, atol=1e-9)


def test_the_addresses_are_the_ones_that_pytorchvideo_uses():
    addresses = [BACKBONES[name].files["rgb"][0].url for name in ("i3d-r50", "x3d-m")]
    assert addresses == [hub.resnet.checkpoint_paths["i3d_r50"], hub.x3d.checkpoint_paths["x3d_m"]]


def test_another_networks_checkpoint_is_named(tmp_path):
    torch.save({"model_state": {}}, tmp_path / "X3D_M.pyth")
    weights = resolve_weights("x3d-m", ["rgb"], str(tmp_path))
    with pytest.raises(ExtractorError, match=r"X3D_M\.pyth does not hold x3d-m weights"):
        kinetics_probabilities(make_recipe("x3d-m", weights), weights)
