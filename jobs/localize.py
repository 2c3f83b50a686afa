"""Features and a model to segments."""

from typing import Annotated

import typer

from jobs import options, printing
from jobs.launch import launch


def command(
    features: options.Features,
    model: Annotated[str, options.MODEL],
    out: Annotated[str, typer.Option(metavar="DIR", help="For the results.")],
    subset: options.Subset = None,
    threshold: options.Threshold = None,
    ground_truth: Annotated[str | None, options.GROUND_TRUTH] = None,
    assume_recipe: options.AssumeRecipe = None,
    fps: options.Fps = None,
    device: options.Device = "auto",
) -> None:
    """Find a model's actions in ready features."""
    from pipeline.commands.localize import localize

    result = localize(
        features,
        model,
        out,
        subset=subset,
        threshold=threshold,
        ground_truth=ground_truth,
        assume_recipe=assume_recipe,
        fps=fps,
        device=device,
        progress=True,
    )
    printing.print_run(result)


if __name__ == "__main__":
    launch({"localize": command})
