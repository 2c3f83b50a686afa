"""What runs inside decode tasks. These processes never import torch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import ray

from extractors.decode.chunks import Chunk, EndOfVideo, choose_decoder, read_chunks
from extractors.decode.probe import VideoInfo, probe
from extractors.decode.thumbnails import thumbnails_of
from extractors.recipe import Recipe
from pipeline.storage import Location

_UNKNOWN_LENGTH_SNIPPETS = 100


@dataclass(frozen=True)
class Span:
    """Consecutive snippets for one task to decode. Without a stop, it runs to the video's end."""

    first_snippet: int
    stop_snippet: int | None


@dataclass(frozen=True)
class DecodedChunk:
    """Announces frames, which follow as an object of their own that the driver never fetches."""

    snippets: range
    node_id: str
    thumbnails: dict[int, bytes]


def can_see(file: Location) -> bool:
    return file.exists()


def probe_video(file: Location, decoder: str | None) -> tuple[VideoInfo, str]:
    with file.for_decoding() as source:
        info = probe(source)
        return info, choose_decoder(source, info, decoder)


def decode_span(
    file: Location, info: VideoInfo, recipe: Recipe, decoder: str, chunk_snippets: int, span: Span
) -> Iterator[DecodedChunk | np.ndarray | EndOfVideo | None]:
    node_id = ray.get_runtime_context().get_node_id()
    snippets = int((info.estimated_seconds or 0) / recipe.snippet_seconds)
    with file.for_decoding() as source:
        for item in read_chunks(
            source,
            info,
            recipe,
            decoder=decoder,
            chunk_snippets=chunk_snippets,
            first_snippet=span.first_snippet,
            stop_snippet=span.stop_snippet,
        ):
            if isinstance(item, Chunk):
                thumbnails = thumbnails_of(item, snippets or _UNKNOWN_LENGTH_SNIPPETS)
                yield DecodedChunk(item.snippets, node_id, thumbnails)
                yield item.frames
            else:
                yield item
