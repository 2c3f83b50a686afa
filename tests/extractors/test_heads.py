import numpy as np
import pytest
import torch
from torch.nn import functional as F

from extractors.errors import ExtractorError
from extractors.heads import kinetics_probabilities
from extractors.weights import make_recipe, resolve_weights


def classifier(backbone, stream, source):
    weights = resolve_weights(backbone, [stream], str(source))
    return kinetics_probabilities(make_recipe(backbone, weights), weights)


def test_probabilities_are_the_softmax_of_the_checkpoints_logits(i3d_folder):
    names, probabilities = classifier("i3d", "rgb", i3d_folder)
    assert (len(set(names)), names[0], names[-1]) == (400, "abseiling", "zumba")

    state = torch.load(i3d_folder / "rgb_imagenet.pt", weights_only=True)
    features = np.random.default_rng(0).random((3, 1024), np.float32)
    volume = torch.tensor(features)[..., None, None, None]
    logits = F.conv3d(volume, state["logits.conv3d.weight"], state["logits.conv3d.bias"])
    np.testing.assert_allclose(probabilities(features), logits.flatten(1).softmax(1), rtol=1e-4)
    np.testing.assert_allclose(probabilities(1e4 * features).sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("backbone", "stream", "message"),
    [("xclip", "rgb", "no Kinetics classifier"), ("i3d", "flow", "reads the rgb stream")],
)
def test_the_lack_of_a_classifier_is_explained(backbone, stream, message):
    with pytest.raises(ExtractorError, match=message):
        classifier(backbone, stream, "random")


def test_a_checkpoint_of_other_classes_is_not_read_as_kinetics(i3d_folder, tmp_path):
    state = torch.load(i3d_folder / "rgb_imagenet.pt", weights_only=True)
    state |= {key: value[:157] for key, value in state.items() if key.startswith("logits")}
    torch.save(state, tmp_path / "rgb_imagenet.pt")
    with pytest.raises(ExtractorError, match="has 157 classes"):
        classifier("i3d", "rgb", tmp_path)
