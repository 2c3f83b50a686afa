"""Features and tags to a model."""

from typing import Annotated, Any

import typer

from jobs import options
from jobs.launch import launch


@options.with_options(training=options.training_options)
def command(
    features: options.Features,
    labels: Annotated[str, options.LABELS],
    out: Annotated[str, typer.Option(metavar="DIR", help="For the model.")],
    training: dict[str, Any],
    streams: Annotated[
        str | None, typer.Option(metavar="rgb,flow", help="The streams to use; else all.")
    ] = None,
    fps: options.Fps = None,
    device: options.Device = "auto",
) -> None:
    """Train a localizer on features and video-level tags."""
    from pipeline.commands.train import train

    model = train(
        features, labels, out, streams=streams, fps=fps, device=device, progress=True, **training
    )
    print(f"Model: {model.out} ({model.method}: {', '.join(model.classes)})")


if __name__ == "__main__":
    launch({"train": command})
