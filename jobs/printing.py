"""Results as a person reads them in a terminal or a job's log."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import typer

from jobs.launch import SOME_VIDEOS_FAILED
from pipeline.progress import counted, format_duration

if TYPE_CHECKING:
    from pipeline.records import DryRun, Run

_MOST_ROWS = 20


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> None:
    """The first `text_columns` are aligned left, and the numbers after them right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        cells = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


def print_run(run: "Run") -> None:
    if len(run.failures) < len(run.videos):
        best = sorted(run.segments, key=lambda segment: -segment.score)[:_MOST_ROWS]
        print(f"\n{counted(len(run.segments), 'segment')}", end="")
        print(f", of which the best {len(best)}" if len(best) < len(run.segments) else "")
        if best:
            rows = [(*s[:2], f"{s.start:.1f}", f"{s.end:.1f}", f"{s.score:.2f}") for s in best]
            print_table(("video", "label", "start", "end", "score"), rows, text_columns=2)
        if run.evaluation:
            print()
            print_evaluation(run.evaluation)
        print(f"\nSegments: {run.out}/segments.csv\nReport:   {run.out}/report.html")
    exit_if_failed(run.failures)


def print_evaluation(scores: Mapping[str, Any]) -> None:
    def row(name: str, by_tiou: Mapping[str, float]) -> list[str]:
        values = [*by_tiou.values(), sum(by_tiou.values()) / len(by_tiou)]
        return [name, *(f"{100 * value:.1f}" for value in values)]

    rows = [row(*item) for item in (*scores["classes"].items(), ("mAP", scores["mAP"]))]
    print_table(("AP in % at tIoU", *scores["mAP"], "average"), rows, text_columns=1)
    if answer := scores.get("answer"):
        hourly = answer["false_alarms_per_hour"]
        print(
            f"Segments at tIoU {answer['tiou']:g}: precision {answer['precision']:.2f}, recall "
            f"{answer['recall']:.2f}, F1 {answer['f1']:.2f}, "
            + counted(answer["false_alarms"], "false alarm")
            + ("" if hourly is None else f" ({hourly:.1f} per hour)")
        )
    if offsets := scores.get("mRDO"):
        print("mRDO by scale:", ", ".join(f"{scale}: {o:.1%}" for scale, o in offsets.items()))
    if videos := scores["unknown_videos"]:
        print(f"Not in the ground truth, so scored as false positives: {_some(videos)}")
    if classes := scores["unknown_classes"]:
        print(f"Classes that are not in the ground truth, so not scored: {_some(classes)}")


def print_dry_run(plan: "DryRun") -> None:
    pending = plan.pending_seconds
    for video, seconds in pending.items():
        print(f"{video}: {'unknown length' if seconds is None else format_duration(seconds)}")
    footage = format_duration(sum(filter(None, pending.values())))
    print(f"{len(plan.cached):,} cached, {len(pending):,} to extract ({footage} of footage)")
    if pending:
        basis = "at this cache's last speed" if plan.measured else "on this machine's CPUs, roughly"
        print(f"That would take about {format_duration(plan.estimated_seconds)} {basis}")
    exit_if_failed(plan.failures)


def exit_if_failed(failures: Mapping[str, str]) -> None:
    if failures:
        print(f"\n{counted(len(failures), 'video')} could not be read:")
        for video, cause in failures.items():
            print(f"  {video}: {cause}")
        raise typer.Exit(SOME_VIDEOS_FAILED)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
