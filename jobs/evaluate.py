"""Detections and known times to scores."""

import json
from typing import Annotated

import typer

from jobs import options, printing
from jobs.launch import launch


def command(
    detections: Annotated[
        str, typer.Argument(help="A run's folder, ActivityNet result JSON, or segments as CSV.")
    ],
    ground_truth: Annotated[str, options.GROUND_TRUTH],
    subset: options.Subset = None,
    protocol: Annotated[
        str, typer.Option(metavar="activitynet|thumos14", help="The rules of matching.")
    ] = "activitynet",
    tiou: Annotated[
        str | None, typer.Option(metavar="0.1,0.2,…", help="Thresholds; else 0.1 to 0.7.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with fractions.")] = False,
) -> None:
    """Score detections against known action times."""
    try:
        tious = [float(value) for value in (tiou or "").replace(",", " ").split()]
    except ValueError:
        raise typer.BadParameter("write numbers, as in 0.3,0.5", param_hint="--tiou") from None
    from pipeline.commands.evaluate import evaluate

    scores = evaluate(detections, ground_truth, subset=subset, protocol=protocol, tious=tious)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        printing.print_evaluation(scores)


if __name__ == "__main__":
    launch({"evaluate": command})
