"""X-CLIP (Ni et al., 2022): videos and phrases as unit vectors in one space.

This reads Hugging Face's checkpoint as it is, and the tests hold it equal to `transformers`, whose
import alone takes longer than a search. The video-specific prompts are left out, so that a cached
feature can answer any later phrase.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional as F

from extractors.backbones import Network
from extractors.backbones.checkpoints import blaming, random_weight
from extractors.errors import ExtractorError
from extractors.weights import Weights

_FRAMES = 8
_MEAN = (0.485, 0.456, 0.406)
_DEVIATION = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class _Transformer:
    """The layers whose parameters' names start with `name`, in a state dictionary."""

    state: Mapping[str, Tensor]
    name: str
    layers: int
    heads: int

    def __call__(self, x: Tensor, causal: bool = False, messages: bool = False) -> Tensor:
        """Tokens (batch, length, width), in float32 so that rounding does not build up in them."""
        length = x.shape[1]
        for index in range(self.layers):
            layer = f"{self.name}.encoder.layers.{index}"
            tokens = torch.cat([x, self._messages(x, layer)], dim=1) if messages else x
            tokens = _norm(self.state, f"{layer}.layer_norm1", tokens)
            # The frame encoder's result is its class token alone.
            kept = 1 if messages and index == self.layers - 1 else length
            x = x[:, :kept] + self._attend(tokens, f"{layer}.self_attn", kept, causal)
            hidden = _norm(self.state, f"{layer}.layer_norm2", x)
            hidden = _linear(self.state, f"{layer}.mlp.fc1", hidden)
            hidden *= (1.702 * hidden).sigmoid_()  # CLIP's quick GELU
            x += _linear(self.state, f"{layer}.mlp.fc2", hidden)
        return x

    def _messages(self, x: Tensor, layer: str) -> Tensor:
        """Cross-frame attention: one more token for each frame, made from all the class tokens."""
        sent = _linear(self.state, f"{layer}.message_fc", x[:, 0]).float()
        sent = sent.unflatten(0, (-1, _FRAMES))
        normed = _norm(self.state, f"{layer}.message_ln", sent)
        fused = sent + self._attend(normed, f"{layer}.message_attn", _FRAMES)
        return fused.flatten(0, 1).unsqueeze(1)

    def _attend(self, x: Tensor, name: str, queries: int, causal: bool = False) -> Tensor:
        """Attention from the first `queries` tokens to all of them."""
        query, key, value = (
            _linear(self.state, f"{name}.{part}_proj", tokens)
            .unflatten(-1, (self.heads, -1))
            .transpose(1, 2)
            for part, tokens in (("q", x[:, :queries]), ("k", x), ("v", x))
        )
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=causal)
        return _linear(self.state, f"{name}.out_proj", mixed.transpose(1, 2).flatten(2))


def _linear(state: Mapping[str, Tensor], name: str, x: Tensor) -> Tensor:
    weight = state[f"{name}.weight"]
    return F.linear(x.to(weight.dtype), weight, state.get(f"{name}.bias"))


def _norm(state: Mapping[str, Tensor], name: str, x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], state[f"{name}.weight"], state[f"{name}.bias"])


def cpu_dtype() -> torch.dtype:
    # Without instructions of its own, bfloat16 is the slower.
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def load_network(
    weights: Weights, stream: str, device: torch.device, dtype: torch.dtype
) -> Network:
    if weights.checkpoint(stream) is None:
        config, state = _random_model()
    else:
        config, state = _read(weights, "vision_config", ("vision_model.", "visual_proj", "mit."))
    for name, tensor in state.items():
        is_linear = any(part in name for part in ("_proj", "fc", "patch_embedding"))
        state[name] = tensor.to(device, dtype if is_linear else torch.float32, copy=True)
    frame_encoder = _Transformer(
        state, "vision_model", config["num_hidden_layers"], config["num_attention_heads"]
    )
    integration = _Transformer(
        state, "mit", config["mit_num_hidden_layers"], config["mit_num_attention_heads"]
    )
    embeddings = "vision_model.embeddings"
    patch_weight = state[f"{embeddings}.patch_embedding.weight"]
    patch = patch_weight.shape[-1]
    patch_weight = patch_weight.permute(0, 2, 3, 1).flatten(1)
    mean, deviation = 255 * torch.tensor([_MEAN, _DEVIATION], device=device)

    def network(clips: Tensor) -> Tensor:
        frames = ((clips[:, ::2] - mean) / deviation).flatten(0, 1).to(dtype)
        count, height, width, _ = frames.shape
        grid = frames.reshape(count, height // patch, patch, width // patch, patch * 3)
        patches = F.linear(grid.transpose(2, 3).flatten(3).flatten(1, 2), patch_weight)
        x = torch.cat([state[f"{embeddings}.class_embedding"].expand(count, 1, -1), patches], 1)
        x += state[f"{embeddings}.position_embedding.weight"]
        x = frame_encoder(_norm(state, "vision_model.pre_layernorm", x), messages=True)
        x = _norm(state, "vision_model.post_layernorm", x[:, 0])
        x = _linear(state, "visual_projection", x).float().unflatten(0, (-1, _FRAMES))
        x = x + integration(x + state["mit.position_embedding"])
        return F.normalize(x.mean(dim=1), dim=1)

    return network


@torch.inference_mode()
def embed_phrases(weights: Weights, phrases: Sequence[str]) -> Tensor:
    """Unit vectors (k, width). Only the text tower is read from the file."""
    try:
        from tokenizers import Tokenizer
    except ModuleNotFoundError as error:
        raise ExtractorError(
            "Text search needs the tokenizers package. "
            "Install it with: pip install 'actionreel[find]'"
        ) from error

    config, state = _read(weights, "text_config", ("text_model.", "text_projection."))
    with blaming(weights.files["tokenizer.json"], "X-CLIP"):
        tokenizer = Tokenizer.from_file(str(weights.files["tokenizer.json"]))
    positions = state["text_model.embeddings.position_embedding.weight"]
    encodings = [tokenizer.encode(phrase).ids for phrase in phrases]
    for phrase, ids in zip(phrases, encodings, strict=True):
        if len(ids) > len(positions):
            raise ExtractorError(
                f"The phrase {phrase[:40]!r}… has {len(ids)} tokens, "
                f"and X-CLIP reads {len(positions)} at most. Shorten it."
            )
    # Attention is causal, so the padding after a phrase cannot reach its last token.
    tokens = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, encodings)), batch_first=True)
    x = state["text_model.embeddings.token_embedding.weight"][tokens] + positions[: tokens.shape[1]]
    encoder = _Transformer(
        state, "text_model", config["num_hidden_layers"], config["num_attention_heads"]
    )
    x = encoder(x, causal=True)[range(len(phrases)), [len(ids) - 1 for ids in encodings]]
    x = _linear(state, "text_projection", _norm(state, "text_model.final_layer_norm", x))
    return F.normalize(x, dim=1)


def _read(
    weights: Weights, section: str, prefixes: tuple[str, ...]
) -> tuple[dict[str, int], dict[str, Tensor]]:
    """One tower's settings and parameters."""
    with blaming(weights.files["config.json"], "X-CLIP"):
        config = json.loads(weights.files["config.json"].read_bytes())[section]
    path = weights.files["model.safetensors"]
    with blaming(path, "X-CLIP"), safe_open(path, "pt") as file:
        names = file.keys()
        if file.get_slice("mit.position_embedding").get_shape()[1:] != [_FRAMES, 512]:
            raise ValueError(f"it is not a model of {_FRAMES} frames and 512 values")
        return config, {
            name: file.get_tensor(name).float() for name in names if name.startswith(prefixes)
        }


def _random_model() -> tuple[dict[str, int], dict[str, Tensor]]:
    """An untrained video tower, with one layer of each kind."""
    frame, video, width = "vision_model.encoder.layers.0", "mit.encoder.layers.0", 512
    attention = [f"{frame}.self_attn", f"{frame}.message_attn", f"{video}.self_attn"]
    linears = [f"{name}.{part}_proj" for name in attention for part in ("q", "k", "v", "out")]
    linears += [f"{layer}.mlp.fc{i}" for layer in (frame, video) for i in (1, 2)]
    linears += [f"{frame}.message_fc", "visual_projection"]
    norms = [f"{layer}.layer_norm{i}" for layer in (frame, video) for i in (1, 2)]
    norms += [f"{frame}.message_ln", "vision_model.pre_layernorm", "vision_model.post_layernorm"]
    shapes = {f"{name}.weight": (width, width) for name in linears} | {
        "vision_model.embeddings.patch_embedding.weight": (width, 3, 32, 32),
        "vision_model.embeddings.position_embedding.weight": (50, width),
        "mit.position_embedding": (_FRAMES, width),
    }
    rng = np.random.default_rng(0)
    state = {name: random_weight(rng, shape, gain=1) for name, shape in shapes.items()}
    state["vision_model.embeddings.class_embedding"] = torch.zeros(width)
    for name in norms:
        state |= {f"{name}.weight": torch.ones(width), f"{name}.bias": torch.zeros(width)}
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 8}
    return sizes | {f"mit_{name}": size for name, size in sizes.items()}, state
