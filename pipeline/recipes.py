"""Recipes as stored beside features and in models, and whether two of them agree."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

from extractors.recipe import FlowSettings, Recipe
from pipeline.errors import ActionreelError

RECIPE_FILE = "recipe.json"
FORMAT_VERSION = 1


def recipe_to_json(recipe: Recipe) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **asdict(recipe)}


def recipe_from_json(document: Any, source: object) -> Recipe:
    try:
        values = dict(document)
        if (version := values.pop("format_version")) != FORMAT_VERSION:
            raise ActionreelError(
                f"The recipe in {source} has format {version!r}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade actionreel."
            )
        values.update(flow=FlowSettings(**values["flow"]), weights=dict(values["weights"]))
        return Recipe(**values)
    except (KeyError, TypeError, ValueError) as error:
        raise ActionreelError(f"The recipe in {source} is damaged: {error!r}") from None


def flow_settings(base: FlowSettings, overrides: Mapping[str, object]) -> FlowSettings:
    """`base` with some fields changed. Values may be text, as `--flow-set` gives them."""
    kinds = {field.name.rstrip("_"): field for field in fields(base)}
    changes: dict[str, Any] = {}
    for name, value in overrides.items():
        if (field := kinds.get(name.rstrip("_"))) is None:
            raise ActionreelError(f"{name!r} is no flow setting. Use one of: {', '.join(kinds)}.")
        limit = 1 if name == "scale_step" else 10_000
        try:
            changes[field.name] = (int if field.type is int else float)(str(value))
        except ValueError:
            changes[field.name] = 0
        if not 0 < changes[field.name] < limit:
            noun = "whole number" if field.type is int else "number"
            raise ActionreelError(f"{name} must be a {noun} between 0 and {limit}, not {value!r}.")
    return replace(base, **changes)


def check_same_recipe(model: Recipe | None, features: Recipe | None, assumed: str | None) -> None:
    """Features of two recipes are unrelated, so a model would give confident nonsense."""
    if model and features:
        for stream in model.streams:
            _check_stream(model, features, stream)
    elif (known := model or features) and assumed != known.backbone:
        unknown = "These features come" if model else "The model was trained on features that came"
        raise ActionreelError(
            f"{unknown} without a recipe. If they were made with the same {known.backbone} weights "
            f"and settings as {'its own' if model else 'these'}, say so with "
            f"--assume-recipe {known.backbone}."
        )


def _check_stream(model: Recipe, features: Recipe, stream: str) -> None:
    if stream not in features.streams:
        raise ActionreelError(
            f"The model needs the {stream} stream. Use --streams {','.join(model.streams)}."
        )
    trained, given = _flat(model.of_stream(stream)), _flat(features.of_stream(stream))
    for name, value in trained.items():
        if given[name] != value:
            raise ActionreelError(
                f"The recipe differs from the model's in the {stream} stream's {name}: the model "
                f"has {value}, and the features {given[name]}. Extract as the model's training "
                "videos were extracted, or train again."
            )


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    flow = values.pop("flow", {})
    return values | {f"flow.{name}": value for name, value in flow.items()}
