"""The whole DAG on a small archive that it draws itself."""

from typing import Annotated

import typer

from jobs import printing
from jobs.launch import launch


def command(
    out: Annotated[
        str, typer.Option(metavar="DIR", help="For the videos and the results.")
    ] = "runs/demo",
    weights: Annotated[
        str | None, typer.Option(metavar="DIR", help="Folder of weights; else they are downloaded.")
    ] = None,
    cache: Annotated[
        str | None, typer.Option(metavar="DIR", help="Feature cache; else the user's.")
    ] = None,
) -> None:
    """Draw videos of moving shapes, learn their actions from tags, and score the result."""
    from pipeline.commands.demo import demo

    printing.print_run(demo(out, weights, cache))


if __name__ == "__main__":
    launch({"demo": command})
