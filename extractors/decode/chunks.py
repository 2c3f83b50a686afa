"""A video as chunks of whole snippets, at the recipe's rate and size."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from extractors.decode import decord_reader, pyav_reader
from extractors.decode.container import VideoFile
from extractors.decode.picture import Screen
from extractors.decode.probe import VideoInfo
from extractors.decode.timeline import pick_frames
from extractors.errors import UnreadableVideo
from extractors.recipe import SNIPPET_FRAMES, Recipe

_READERS = {"decord": decord_reader.read_frames, "pyav": pyav_reader.read_frames}
_FRAMES_PER_HEARTBEAT = 500


@dataclass(frozen=True)
class Chunk:
    first_snippet: int
    frames: np.ndarray
    """(16 n + 1, height, width, 3) RGB bytes. The extra frame is for flow, if the video has it."""

    @property
    def snippets(self) -> range:
        return range(self.first_snippet, self.first_snippet + len(self.frames) // SNIPPET_FRAMES)


@dataclass(frozen=True)
class EndOfVideo:
    frames: int
    """How many the whole video has, at the recipe's rate."""


def choose_decoder(file: VideoFile, info: VideoInfo, requested: str | None) -> str:
    """decord never gets a file that it misreads, even on request."""
    wanted = requested == "decord" or (requested is None and decord_reader.is_worthwhile(info))
    return "decord" if wanted and decord_reader.reads_right(file, info) else "pyav"


def read_chunks(
    file: VideoFile,
    info: VideoInfo,
    recipe: Recipe,
    *,
    decoder: str,
    chunk_snippets: int,
    first_snippet: int = 0,
    stop_snippet: int | None = None,
) -> Iterator[Chunk | EndOfVideo | None]:
    """The chunks of a span of snippets, then `EndOfVideo` if the span reaches the end.

    None is a heartbeat: frames were decoded, though no chunk is ready.
    """
    width, height = info.size_with_short_side(recipe.short_side)
    screen = Screen(width, height, info.orientation)
    tick, done = first_snippet * SNIPPET_FRAMES, 0
    pictures: list[np.ndarray] = []
    with closing(_READERS[decoder](file, info, tick / recipe.fps, recipe.fps)) as frames:
        for count, (timed, done) in enumerate(pick_frames(frames, recipe.fps), 1):
            if count % _FRAMES_PER_HEARTBEAT == 0:
                yield None
            if done <= tick:
                continue
            picture = screen.show(timed.frame, timed.pixel_aspect)
            for _ in range(tick, done):
                pictures.append(picture)
                snippets, extra = divmod(len(pictures), SNIPPET_FRAMES)
                span_is_done = first_snippet + snippets == stop_snippet
                if extra == 1 and (snippets == chunk_snippets or span_is_done):
                    yield Chunk(first_snippet, np.array(pictures))
                    if span_is_done:
                        return
                    first_snippet, pictures = first_snippet + snippets, [picture]
            tick = done
    if not done:
        raise UnreadableVideo("none of its frames can be decoded")
    if first_snippet == 0:
        pictures += pictures[-1:] * (SNIPPET_FRAMES - len(pictures))
    if snippets := len(pictures) // SNIPPET_FRAMES:
        yield Chunk(first_snippet, np.array(pictures[: snippets * SNIPPET_FRAMES + 1]))
    yield EndOfVideo(done)
