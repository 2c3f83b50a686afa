import numpy as np

from extractors.decode.chunks import Chunk, EndOfVideo, choose_decoder, read_chunks
from extractors.decode.probe import probe
from extractors.recipe import Recipe
from tests.videos import HEIGHT

RECIPE = Recipe("i3d", {"rgb": "random"}, short_side=HEIGHT // 2)


def read(file, decoder="pyav", chunk_snippets=2, **span):
    """The chunks, and the number of frames in the video if the span reached its end."""
    source = file if hasattr(file, "read") else str(file)
    info = probe(source)
    decoder = choose_decoder(source, info, decoder)
    items = list(
        read_chunks(source, info, RECIPE, decoder=decoder, chunk_snippets=chunk_snippets, **span)
    )
    length = items[-1].frames if isinstance(items[-1], EndOfVideo) else None
    return [item for item in items if isinstance(item, Chunk)], length


def pictures(chunks):
    return np.concatenate([chunk.frames[: 16 * len(chunk.snippets)] for chunk in chunks])
