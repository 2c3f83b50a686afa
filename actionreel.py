"""Raw videos in, timed action segments out, learned from video-level tags alone."""

from localizers.records import Segment
from pipeline.commands.evaluate import evaluate
from pipeline.commands.export import export
from pipeline.commands.extract import extract
from pipeline.commands.localize import localize
from pipeline.commands.run import run
from pipeline.commands.train import train
from pipeline.errors import ActionreelError
from pipeline.records import Extraction, Run, TrainedModel, VideoOutcome

__all__ = [
    "ActionreelError",
    "Extraction",
    "Run",
    "Segment",
    "TrainedModel",
    "VideoOutcome",
    "evaluate",
    "export",
    "extract",
    "localize",
    "run",
    "train",
]
