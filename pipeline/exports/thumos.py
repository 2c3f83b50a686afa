"""THUMOS14's detection format: "VIDEO START END CLASS_NUMBER SCORE" for every proposal."""

import re
from urllib.parse import quote

from pipeline.exports.finished_run import FinishedRun
from pipeline.formats.results import DETECTIONS_FILE, read_segments
from pipeline.storage import Location

# The evaluation kit knows its classes by their numbers in UCF101.
THUMOS14_CLASSES = {
    "BaseballPitch": 7, "BasketballDunk": 9, "Billiards": 12, "CleanAndJerk": 21,
    "CliffDiving": 22, "CricketBowling": 23, "CricketShot": 24, "Diving": 26,
    "FrisbeeCatch": 31, "GolfSwing": 33, "HammerThrow": 36, "HighJump": 40,
    "JavelinThrow": 45, "LongJump": 51, "PoleVault": 68, "Shotput": 79,
    "SoccerPenalty": 85, "TennisSwing": 92, "ThrowDiscus": 93, "VolleyballSpiking": 97,
}  # fmt: skip


def write(run: FinishedRun, folder: Location) -> None:
    detections = read_segments(run.folder / DETECTIONS_FILE)
    labels = sorted({detection.label for detection in detections})
    numbers = {label: number for number, label in enumerate(labels, start=1)}
    if labels and numbers.keys() <= THUMOS14_CLASSES.keys():
        numbers = THUMOS14_CLASSES
    classes = "".join(f"{number} {_word(label)}\n" for label, number in numbers.items())
    (folder / "detclasslist.txt").write_bytes(classes.encode())
    with (folder / "detections.txt").open("w", encoding="utf-8", newline="\n") as file:
        for video, label, start, end, score in detections:
            file.write(f"{_word(video)} {start} {end} {numbers[label]} {score}\n")


def _word(text: str) -> str:
    """Columns are split at white space, so that is percent-encoded, as in a URL."""
    return re.sub(r"[\s%]", lambda character: quote(character[0]), text)
