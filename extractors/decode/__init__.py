"""Video files to frames, as a player shows them."""

DECODERS = ("decord", "pyav")
