"""Errors whose message is meant for the user."""


class LocalizerError(Exception):
    """Features, tags, settings or a saved model cannot be used."""
