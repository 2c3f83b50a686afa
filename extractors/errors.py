"""Errors whose message is meant for the user."""


class ExtractorError(Exception):
    """Extraction cannot start as it was asked for."""


class UnreadableVideo(Exception):
    """One video cannot be decoded. The message gives the cause, and the caller adds the name."""
