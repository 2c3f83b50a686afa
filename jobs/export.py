"""A run to another tool's format."""

from typing import Annotated

import typer

from jobs.launch import launch


def command(
    run_dir: Annotated[str, typer.Argument(help="The --out of `run` or `localize`.")],
    format: Annotated[
        str, typer.Option(metavar="NAME", help="vtt, elan, label-studio, thumos or clips.")
    ],
) -> None:
    """Write a run's segments as subtitles, annotations or clips."""
    from pipeline.commands.export import export

    print(f"Exported: {export(run_dir, format, progress=True)}")


if __name__ == "__main__":
    launch({"export": command})
