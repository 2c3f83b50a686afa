"""What features say without training: Kinetics-400 classes, and X-CLIP's match to a phrase."""

from collections.abc import Callable, Sequence
from importlib.resources import files

import numpy as np

from extractors.backbones import BACKBONES
from extractors.errors import ExtractorError
from extractors.recipe import Recipe
from extractors.weights import Weights


def kinetics_classes() -> list[str]:
    return (files("extractors.backbones") / "kinetics400.txt").read_text("utf-8").splitlines()


def check_has_classifier(recipe: Recipe) -> None:
    if not BACKBONES[recipe.backbone].classifier:
        raise ExtractorError(
            f"The {recipe.backbone} backbone has no Kinetics classifier. "
            "Give --labels, --model or --find."
        )
    if "rgb" not in recipe.streams:
        raise ExtractorError(
            "The Kinetics classifier reads the rgb stream. "
            "Add it to --streams, or give --labels or --model."
        )


def kinetics_probabilities(
    recipe: Recipe, weights: Weights
) -> tuple[list[str], Callable[[np.ndarray], np.ndarray]]:
    """The class names, and a function from RGB features (n, width) to softmax (n, 400)."""
    check_has_classifier(recipe)
    names, backbone = kinetics_classes(), BACKBONES[recipe.backbone]
    weight, bias = (tensor.numpy() for tensor in backbone.load_module().load_classifier(weights))
    if len(bias) != len(names):
        raise ExtractorError(
            f"{weights.checkpoint('rgb')} has {len(bias)} classes, not those of Kinetics-400. "
            "Give --labels or --model."
        )

    def probabilities(features: np.ndarray) -> np.ndarray:
        logits = features @ weight.T + bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    return names, probabilities


def check_reads_text(weights: Weights) -> None:
    if weights.backbone != "xclip" or weights.checkpoint("rgb") is None:
        raise ExtractorError(
            "Text search needs the trained xclip backbone. Leave out --backbone and --weights."
        )


def embed_text(weights: Weights, phrases: Sequence[str]) -> np.ndarray:
    """Unit vectors (k, 512), whose product with X-CLIP's features is the cosine between them."""
    check_reads_text(weights)
    from extractors.backbones.xclip import embed_phrases

    return embed_phrases(weights, phrases).numpy()
