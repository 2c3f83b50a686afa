"""Errors whose message is meant for the user."""


class ActionreelError(Exception):
    """A job cannot go on. The message names the file, the cause and the fix."""
