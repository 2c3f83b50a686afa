"""Looking after the feature cache."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from jobs.launch import launch
from jobs.printing import print_table
from pipeline.progress import counted

if TYPE_CHECKING:
    from pipeline.cache.upkeep import Leftover


def command(
    action: Annotated[Literal["status", "verify", "prune"], typer.Argument()],
    cache: Annotated[
        str | None, typer.Option(metavar="DIR", help="Feature cache; else the user's.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Let prune delete what it lists.")] = False,
) -> None:
    """Show what the cache holds, check it, or clear out what is damaged or orphaned."""
    from pipeline.cache import upkeep
    from pipeline.cache.store import Cache
    from pipeline.job import plain_errors

    with plain_errors():
        store = Cache(cache)
        print(f"Cache: {store.root}")
        if action == "status":
            rows = [
                (
                    s.name,
                    s.description,
                    f"{s.videos:,}",
                    f"{s.unfinished_videos:,}",
                    _mb(s.size_bytes),
                )
                for s in upkeep.status(store)
            ]
            print_table(("stream", "recipe", "videos", "unfinished", "size"), rows, text_columns=2)
        elif action == "verify":
            files, damaged = upkeep.verify(store)
            _print_files(damaged)
            print(f"{counted(files, 'file')} read, {len(damaged):,} damaged")
            raise typer.Exit(bool(damaged))
        else:
            leftovers = upkeep.prunable(store)
            _print_files(leftovers)
            amount = (
                f"{counted(len(leftovers), 'file')}, {_mb(sum(f.size_bytes for f in leftovers))}"
            )
            if yes:
                upkeep.delete(store, leftovers)
            print(f"Deleted {amount}" if yes else f"With --yes, this would delete {amount}")


def _print_files(leftovers: Sequence["Leftover"]) -> None:
    for leftover in leftovers:
        print(f"{leftover.file}: {leftover.reason}")


def _mb(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.1f} MB"


if __name__ == "__main__":
    launch({"cache": command})
