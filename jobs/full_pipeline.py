"""Videos to segments."""

from typing import Annotated, Any

import typer

from jobs import options, printing
from jobs.launch import launch


@options.with_options(training=options.training_options, extraction=options.extraction_options)
def command(
    videos: options.Videos,
    training: dict[str, Any],
    extraction: dict[str, Any],
    labels: Annotated[str | None, options.LABELS] = None,
    model: Annotated[str | None, options.MODEL] = None,
    find: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A phrase to look for. Repeatable.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="For the results; else new, under runs/.")
    ] = None,
    threshold: options.Threshold = None,
    ground_truth: Annotated[str | None, options.GROUND_TRUTH] = None,
    subset: options.Subset = None,
    assume_recipe: options.AssumeRecipe = None,
    device: options.Device = "auto",
    dry_run: options.DryRun = False,
) -> None:
    """Find actions in videos: from --labels, a --model or --find, or else Kinetics-400's."""
    from pipeline.commands.run import estimate_run, run

    shared: dict[str, Any] = {
        "labels": labels,
        "model": model,
        "find": find,
        "assume_recipe": assume_recipe,
    }
    shared |= extraction
    if dry_run:
        plan = estimate_run(videos, train_subset=training["train_subset"], progress=True, **shared)
        printing.print_dry_run(plan)
        return
    result = run(
        videos,
        out,
        threshold=threshold,
        ground_truth=ground_truth,
        subset=subset,
        device=device,
        progress=True,
        **shared,
        **training,
    )
    printing.print_run(result)


if __name__ == "__main__":
    launch({"run": command})
