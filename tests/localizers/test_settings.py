import pickle
import subprocess
import sys

import pytest

from localizers.errors import LocalizerError
from localizers.settings import METHODS, PRESETS, resolve_settings


def test_text_and_typed_overrides_agree_and_beat_the_preset():
    text = resolve_settings("cola", "thumos14", {"steps": "7", "dropout": "0", "pairs": "sampled"})
    typed = resolve_settings("cola", "thumos14", {"steps": 7, "dropout": 0, "pairs": "sampled"})
    assert text == typed == pickle.loads(pickle.dumps(typed))
    assert (typed.steps, typed.snippets, repr(typed.dropout)) == (7, 750, "0.0")


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("method", METHODS)
def test_every_preset_suits_every_method(method, preset):
    assert resolve_settings(method, preset, {}).fitted([30, 900]).method == method


@pytest.mark.parametrize(
    ("method", "preset", "overrides", "message"),
    [
        ("colla", None, {}, "Did you mean 'cola'"),
        ("cola", "THUMOS", {}, "Did you mean 'thumos14'"),
        ("cola", None, {"dropuot": 0.1}, "Did you mean 'dropout'"),
        ("cola", None, {"refine": "acton"}, "Did you mean 'action'"),
        ("cola", None, {"refine": ["action"]}, "Unknown refine"),
        ("cola", None, {"small_mask": 6}, "less than large_mask"),
        ("consensus", None, {"variant": 1}, "Unknown consensus setting"),
        ("subspace", None, {"variant": 6}, "from 0 to 5"),
        *[("cola", None, {"steps": bad}, "whole number") for bad in (0, 2.5, True, "many")],
        *[("cola", None, {"dropout": bad}, "a number") for bad in ("nan", "inf", None)],
    ],
)
def test_mistakes_are_explained(method, preset, overrides, message):
    with pytest.raises(LocalizerError, match=message):
        resolve_settings(method, preset, overrides)


def test_open_settings_follow_from_the_archive():
    small = resolve_settings("cola", None, {}).fitted([45] * 24)
    large = resolve_settings("cola", None, {}).fitted([900] * 200)
    assert (small.snippets, small.steps, large.snippets, large.steps) == (50, 1200, 750, 6000)


def test_the_light_modules_import_neither_torch_nor_numba():
    names = ", ".join(f"localizers.{n}" for n in ("checks", "manifest", "metrics", "zero_shot"))
    code = f"import sys, {names}; print(sys.modules.keys() & {{'torch', 'numba'}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
