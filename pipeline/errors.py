"""Errors whose message is meant for the user."""

import re
from collections.abc import Collection

_USER_IN_URL = re.compile(r"(?<=://)([^/\s:]+:\S*|[^/\s]+)@")
_QUERY_IN_URL = re.compile(r"(\w://[^\s?]*)\?\S*=\S*")


class ActionreelError(Exception):
    """A job cannot go on. The message names the file, the cause and the fix."""


class Fault(Exception):
    """A process hung or died, or a node was lost. The same work may succeed if tried again."""


class WorkerLost(Fault):
    """An actor died, and with it whatever it had loaded."""


def check_choice(flag: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise ActionreelError(f"{flag} cannot be {value!r}. Use one of: {', '.join(choices)}.")


def redact(text: str) -> str:
    """`text` without the passwords and signed queries of the URLs in it."""
    return _QUERY_IN_URL.sub(r"\1", _USER_IN_URL.sub("", text))


def is_storage_error(error: BaseException) -> bool:
    """s3fs lets botocore's errors through, for missing credentials or an unreachable server."""
    return isinstance(error, OSError) or type(error).__module__.startswith("botocore")
