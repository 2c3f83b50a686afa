"""Options that several commands share. Nothing heavy is imported, so that --help is quick."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer


def _extraction(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Extraction")


def _training(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Training")


Videos = Annotated[
    list[str], typer.Argument(help="A folder, searched recursively, or video files. URLs work too.")
]
Features = Annotated[
    str, typer.Argument(help="A folder that `extract` wrote, or a paper's published features.")
]
LABELS = typer.Option(
    metavar="FILE", help="Video-level tags: CSV, ActivityNet JSON, or a folder per class."
)
MODEL = typer.Option(metavar="DIR", help="A trained model.")
GROUND_TRUTH = typer.Option(
    metavar="FILE", help="Known action times: ActivityNet JSON, CSV, or THUMOS14's folder."
)
Subset = Annotated[
    str | None, typer.Option(metavar="NAME", help="The subset to use, such as test.")
]
Threshold = Annotated[
    float | None,
    typer.Option(metavar="0..1", help="Lowest score in segments.csv.", show_default="0.5"),
]
AssumeRecipe = Annotated[
    str | None,
    typer.Option(metavar="BACKBONE", help="Vouch for features that came without a recipe."),
]
Fps = Annotated[
    float | None,
    typer.Option(
        metavar="RATE", help="Frame rate of features without a recipe.", show_default="25"
    ),
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where the networks run.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Only say what would be extracted, and for how long.")
]


def extraction_options(
    cache: Annotated[str | None, _extraction("Feature cache; else the user's.", "DIR")] = None,
    weights: Annotated[
        str | None, _extraction("Folder of weights; else they are downloaded.", "DIR|random")
    ] = None,
    backbone: Annotated[str | None, _extraction("i3d, xclip, i3d-r50 or x3d-m.", "NAME")] = None,
    streams: Annotated[str | None, _extraction("The streams to compute.", "rgb,flow")] = None,
    ten_crop: Annotated[
        bool, _extraction("Ten crops, not the centre.", None, "--ten-crop")
    ] = False,
    flow: Annotated[
        str | None, _extraction("numba, triton, opencv or opencv-cuda.", "BACKEND")
    ] = None,
    flow_set: Annotated[
        list[str] | None, _extraction("Change a TV-L1 setting.", "NAME=VALUE")
    ] = None,
    decoder: Annotated[str | None, _extraction("The decoder to prefer.", "decord|pyav")] = None,
    decode_deadline: Annotated[
        float | None, _extraction("Silence after which a decoder counts as hung.", "SECONDS")
    ] = None,
    force: Annotated[bool, _extraction("Compute cached videos again.", None, "--force")] = False,
) -> dict[str, Any]:
    given = dict(locals())
    given["flow_settings"] = _pairs("--flow-set", given.pop("flow_set"))
    return given


def training_options(
    method: Annotated[str | None, _training("consensus, cola or subspace.", "NAME")] = None,
    preset: Annotated[
        str | None, _training("thumos14, activitynet12 or activitynet13.", "NAME")
    ] = None,
    seed: Annotated[int | None, _training("Seed of all that is random.", "N")] = None,
    steps: Annotated[int | None, _training("Steps; else they follow from the data.", "N")] = None,
    settings_file: Annotated[
        str | None, _training("The method's settings, in TOML.", "FILE", "--settings")
    ] = None,
    settings: Annotated[
        list[str] | None, _training("Change one of the method's settings.", "NAME=VALUE", "--set")
    ] = None,
    train_subset: Annotated[
        str | None, _training("The subset of --labels to train on.", "NAME")
    ] = None,
) -> dict[str, Any]:
    return dict(locals()) | {"settings": _pairs("--set", settings)}


def with_options(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Any]:
    """Gives a command each group's options, and hands it what the group makes of them."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @wraps(command)
        def gathered(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(**{member: values.pop(member) for member in members[name]})
            command(**values)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        shared = [parameter for group in members.values() for parameter in group.values()]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own + shared]
        gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {p.name: p.annotation for p in parameters}
        return gathered

    return decorate


def _pairs(flag: str, items: list[str] | None) -> dict[str, str]:
    pairs = [item.partition("=") for item in items or ()]
    if bad := [name for name, equals, _ in pairs if not equals]:
        raise typer.BadParameter(f"write {bad[0]!r} as NAME=VALUE", param_hint=flag)
    return {name.strip(): value.strip() for name, _, value in pairs}
