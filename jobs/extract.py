"""Videos to features."""

from typing import Annotated, Any

import typer

from jobs import options, printing
from jobs.launch import launch


@options.with_options(extraction=options.extraction_options)
def command(
    videos: options.Videos,
    out: Annotated[str, typer.Option(metavar="DIR", help="For the features.")],
    extraction: dict[str, Any],
    device: options.Device = "auto",
    dry_run: options.DryRun = False,
) -> None:
    """Write each video's features, as rgb/ID.npy and flow/ID.npy."""
    from pipeline.commands.extract import estimate, extract

    if dry_run:
        printing.print_dry_run(estimate(videos, progress=True, **extraction))
        return
    result = extract(videos, out, device=device, progress=True, **extraction)
    print(f"Features: {result.out}")
    printing.exit_if_failed(result.failures)


if __name__ == "__main__":
    launch({"extract": command})
