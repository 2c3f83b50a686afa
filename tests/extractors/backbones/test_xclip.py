import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch.nn import functional as F

from extractors.backbones import xclip
from extractors.errors import ExtractorError
from extractors.heads import embed_text
from extractors.weights import resolve_weights

WORDS = ["a", "fight", "person", "falling", "over", "<start>", "<end>"]
CLIPS = torch.tensor(np.random.default_rng(0).integers(0, 256, (2, 16, 224, 224, 3), np.uint8))
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model():
    """transformers' X-CLIP, tiny, with no parameter left at a value that would hide a mistake."""
    from transformers import XCLIPConfig, XCLIPModel

    tower = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    special = {"bos_token_id": 5, "eos_token_id": 6}
    config = XCLIPConfig(
        text_config=tower | special | {"num_attention_heads": 2, "vocab_size": len(WORDS)},
        vision_config=tower | {"num_attention_heads": 4, "mit_intermediate_size": 48},
        prompt_layers=0,
    )
    torch.manual_seed(0)
    model = XCLIPModel(config).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += torch.randn_like(parameter) / parameter.shape[1:].numel() ** 0.5 / 2
    return model


@pytest.fixture
def weights(model, tmp_path):
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    model.config.to_json_file(tmp_path / "config.json", use_diff=False)
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.RobertaProcessing(("<end>", 6), ("<start>", 5))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return resolve_weights("xclip", ["rgb"], str(tmp_path))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_video_features_equal_those_of_transformers(model, weights, dtype, tolerance):
    from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

    mean, deviation = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])
    pixels = ((CLIPS[:, ::2] / 255 - mean) / deviation).permute(0, 1, 4, 2, 3)
    expected = F.normalize(model.get_video_features(pixels).pooler_output)
    ours = xclip.load_network(weights, "rgb", CPU, dtype)(CLIPS)
    assert ours.dtype == torch.float32
    assert (ours - expected).norm(dim=1).max() < tolerance


def test_phrases_embed_as_in_transformers_whatever_their_neighbours(model, weights):
    alone = [model.get_text_features(torch.tensor([ids])) for ids in ([5, 1, 6], [5, 0, 2, 3, 6])]
    expected = F.normalize(torch.cat([output.pooler_output for output in alone]))
    ours = embed_text(weights, ["fight", "a person falling"])
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_a_phrase_is_never_cut_short(weights):
    assert embed_text(weights, ["over " * 75]).shape == (1, 512)
    with pytest.raises(ExtractorError, match=r"78 tokens.* 77 at most"):
        embed_text(weights, ["over " * 76])


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_damaged_file_is_named(weights, name):
    weights.files[name].write_text("<html>")
    with pytest.raises(ExtractorError, match=f"{name} does not hold X-CLIP"):
        embed_text(weights, ["fight"])


def test_random_weights_give_features_but_read_no_text():
    weights = resolve_weights("xclip", ["rgb"], "random")
    one, other = (xclip.load_network(weights, "rgb", CPU, torch.float32)(CLIPS) for _ in "12")
    assert torch.equal(one, other)
    assert torch.allclose(one.norm(dim=1), torch.ones(2))
    assert not torch.allclose(one[0], one[1])
    with pytest.raises(ExtractorError, match="trained xclip"):
        embed_text(weights, ["fight"])
