"""Picking frames by timestamp.

Output frame k is due at k / fps. It shows the nearest source frame, but never one that is more than
half an output frame in the future: a screen recording holds each picture until the next.
"""

import math
from collections.abc import Iterable, Iterator

from extractors.decode.frames import TimedFrame
from extractors.decode.probe import check_duration

# Settles exact ties the same way, whatever the time base or the float's rounding.
_TIE_TICKS = 1e-3


def first_tick(previous_seconds: float, seconds: float, fps: float) -> int:
    """The first output frame to prefer the source frame at `seconds` to the one before it."""
    switch = max((previous_seconds + seconds) / 2 * fps, seconds * fps - 0.5)
    return math.floor(switch + _TIE_TICKS) + 1


def pick_frames(frames: Iterable[TimedFrame], fps: float) -> Iterator[tuple[TimedFrame, int]]:
    """Each source frame, with the number of output frames done once it has been shown."""
    previous, done = None, 0
    for timed in frames:
        check_duration(timed.start_seconds)
        if previous:
            done = first_tick(previous.start_seconds, timed.start_seconds, fps)
            yield previous, done
        previous = timed
    if previous:
        check_duration(previous.end_seconds)
        # Variable-rate files often give their last frame too short a duration.
        reached = math.floor(previous.start_seconds * fps + _TIE_TICKS) + 1
        yield previous, max(done, reached, round(previous.end_seconds * fps))
