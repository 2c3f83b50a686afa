"""Text and numbers as people type them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

from pipeline.errors import ActionreelError
from pipeline.storage import Location, redact

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d+)?)")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")


def read_text(source: Location) -> str:
    try:
        return source.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise unreadable(source, error) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ActionreelError(
            f'{source}, line {line}: this is not UTF-8 text. Save the file as "CSV UTF-8".'
        ) from None


def read_json_section(source: Location, key: str, example: str) -> dict[str, Any]:
    """The object under `key` at the top of a JSON file."""
    try:
        document = source.read_json()
    except OSError as error:
        raise unreadable(source, error) from None
    section = document.get(key) if isinstance(document, dict) else None
    if not isinstance(section, dict):
        raise ActionreelError(f'{source} has no "{key}" object. Expected {example}.')
    return section


def unreadable(source: Location, error: OSError) -> ActionreelError:
    cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror or error
    return ActionreelError(redact(f"Cannot read {source}: {cause}. Check the path."))


def fold(text: str) -> str:
    """What is left of a name when letter case, spacing and Unicode form do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def common_spellings(labels: Iterable[str], preferred: Iterable[str] = ()) -> dict[str, str]:
    """Map each label to one spelling of its class: the preferred one, else the most used."""
    counts = Counter(labels)
    tidy = {label: " ".join(unicodedata.normalize("NFC", label).split()) for label in counts}
    # Of equally used spellings, the plainest wins: the shortest, then the one in lower case.
    least_used_first = sorted(
        counts, key=lambda label: (counts[label], -len(ascii(tidy[label])), tidy[label])
    )
    spelling = {_class_key(label): tidy[label] for label in least_used_first}
    spelling.update({_class_key(label): label for label in preferred})
    return {label: spelling[_class_key(label)] for label in counts}


def _class_key(label: str) -> str:
    return fold(label).rstrip(".")


def parse_number(value: object, what: str, place: str) -> float:
    """A finite number, from JSON or from a cell such as 12.5, 12,5 or 1:02.5."""
    if isinstance(value, float) and math.isfinite(value):
        return value
    text = str(value).strip()
    try:
        number = float(text)
    except ValueError:
        number = _typed_number(text, what, place)
    if not math.isfinite(number):
        found = "missing" if value is None or not text else f'"{text}", which is not a number'
        raise ActionreelError(f"{place}: the {what} is {found}. Write it like 12.5.")
    return number


def _typed_number(text: str, what: str, place: str) -> float:
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise ActionreelError(
            f'{place}: the {what} "{text}" can be read in two ways. '
            f"Write {text.replace(',', '.')} or {text.replace(',', '')}."
        )
    text = text.replace(",", ".")
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    try:
        return float(text)
    except ValueError:
        return math.nan


def parse_span(start: object, end: object, place: str) -> tuple[float, float]:
    """Start and end in seconds."""
    span = parse_number(start, "start", place), parse_number(end, "end", place)
    if span[1] < span[0]:
        raise ActionreelError(
            f"{place}: the end ({end}) is before the start ({start}). "
            "Both count seconds from the video's first frame."
        )
    return span
