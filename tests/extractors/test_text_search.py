import numpy as np
import pytest

from extractors import text_search
from extractors.heads import kinetics_classes

SYNONYMS = {"someone strolling": "a person walking"}


@pytest.fixture
def embed(monkeypatch):
    """A text tower for which all wordings but synonyms are unrelated."""
    directions = {}

    def embed(weights, texts):
        meanings = [directions.setdefault(SYNONYMS.get(t, t), len(directions)) for t in texts]
        return np.eye(512, dtype=np.float32)[meanings]

    monkeypatch.setattr(text_search, "embed_text", embed)
    return lambda *texts: embed(None, texts)


def test_a_phrase_scores_where_it_is_seen_whatever_else_is_asked(embed):
    features = 0.3 * embed("a fall", "an empty room", kinetics_classes()[7])
    alone = text_search.phrase_probabilities(None, ["a fall"])(features)
    assert alone[0, 0] > 0.99 and alone[1:].max() < 0.01
    together = text_search.phrase_probabilities(None, ["a tumble", "a fall"])(features)
    np.testing.assert_allclose(together[:, 1], alone[:, 0], rtol=1e-6)


def test_a_rival_that_means_the_same_does_not_count(embed):
    match = text_search.phrase_probabilities(None, ["someone strolling"])
    assert match(0.3 * embed("a person walking")) > 0.99
