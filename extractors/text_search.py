"""How well each snippet matches a phrase, as a probability that means the same for any video.

X-CLIP's cosines are comparable only within one snippet, so each phrase competes in a softmax with
fixed rivals. Phrases never compete with each other, and one alone works.
"""

from collections.abc import Callable, Sequence

import numpy as np

from extractors.heads import embed_text, kinetics_classes
from extractors.weights import Weights

_EVERYDAY_SCENES = (
    "a video", "a person", "people", "a person standing", "a person walking", "people walking",
    "a person sitting", "people talking", "an empty room", "a street", "a building", "a landscape",
    "surveillance camera footage", "nothing happening", "a black screen", "text on a screen",
)  # fmt: skip
# The model was trained on the Kinetics names, and prefers them to any other wording of the same
# action. With this handicap they win only where the action is clearly another.
_KINETICS_HANDICAP = np.exp(-5.0)
_SAME_MEANING_COSINE = 0.93
_LOGIT_SCALE = 100.0
_PHRASES_PER_BATCH = 80


def phrase_probabilities(
    weights: Weights, phrases: Sequence[str]
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from X-CLIP's features (n, 512) to probabilities (n, phrases)."""
    kinetics = sorted(kinetics_classes(), key=len)  # Batches of like length need little padding.
    texts = [*phrases, *_EVERYDAY_SCENES, *kinetics]
    starts = range(0, len(texts), _PHRASES_PER_BATCH)
    embedded = np.concatenate(
        [embed_text(weights, texts[i : i + _PHRASES_PER_BATCH]) for i in starts]
    )
    wanted, rivals = embedded[: len(phrases)], embedded[len(phrases) :]
    strength = np.repeat([1.0, _KINETICS_HANDICAP], [len(_EVERYDAY_SCENES), len(kinetics)])
    # A rival that says what the phrase says is none.
    rivalry = strength[:, None] * (rivals @ wanted.T < _SAME_MEANING_COSINE)

    def probabilities(features: np.ndarray) -> np.ndarray:
        odds = np.exp(_LOGIT_SCALE * (features @ embedded.T).astype(np.float64))
        own = odds[:, : len(phrases)]
        return (own / (own + odds[:, len(phrases) :] @ rivalry)).astype(np.float32)

    return probabilities
