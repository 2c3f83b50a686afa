"""The rows of an annotation file, whatever its format, and the choice of a subset."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pipeline.errors import ActionreelError
from pipeline.formats.table import read_table
from pipeline.formats.text import fold, read_json_section, read_text
from pipeline.storage import Location

AMBIGUOUS = "ambiguous"
NO_ACTION = frozenset({"", "no action", "no-action", "no_action", "none", "background"})

_PLACEHOLDERS = frozenset({"-", "–", "—", "?", "n/a", "#n/a", "na", "nan", "null", "\\n"})
_SUBSET_SYNONYMS = {"training": "train", "validation": "val", "testing": "test"}
_THUMOS_FILE = re.compile(r"(?P<label>[^.].*)_(?P<subset>val|test)\.txt")
_ACTIVITYNET_EXAMPLE = (
    '{"database": {"VIDEO": {"subset": "train", '
    '"annotations": [{"label": "jump", "segment": [1.5, 4.0]}]}}}'
)


class Row(NamedTuple):
    """One action in one video, with times as written. An empty label only lists the video."""

    place: str
    video: str
    label: str = ""
    subset: str = ""
    start: object = None
    end: object = None
    duration: object = None


def is_json(source: Location) -> bool:
    return source.suffix.lower() == ".json"


def csv_rows(source: Location, columns: Sequence[str]) -> Iterator[Row]:
    for place, cells in read_table(source, columns, optional=("subset", "duration")):
        if not cells["video"].strip():
            raise ActionreelError(f"{place}: the video is missing. Name it in every row.")
        if cells.get("start", "").strip() and not cells["label"].strip():
            raise ActionreelError(
                f"{place}: there are times but no action. Add the label, or remove the times."
            )
        yield Row(place, **{**cells, "label": checked_label(cells["label"], place)})


def activitynet_rows(source: Location) -> Iterator[Row]:
    for video, entry in read_json_section(source, "database", _ACTIVITYNET_EXAMPLE).items():
        place = f'{source}, video "{video}"'
        try:
            listing = Row(place, video, subset=str(entry.get("subset") or ""))
            yield listing._replace(duration=entry.get("duration"))
            for annotation in entry["annotations"]:
                start, end = json_span(annotation.get("segment", [None, None]))
                label = checked_label(json_label(annotation["label"]), place)
                yield listing._replace(label=label, start=start, end=end)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ActionreelError(
                f"{place}: the entry is not in ActivityNet's form, {_ACTIVITYNET_EXAMPLE}."
            ) from None


def json_span(value: object) -> list[object]:
    if not isinstance(value, list):
        raise TypeError(value)
    return value


def json_label(value: object) -> str:
    if not isinstance(value, str | int) or value == "":
        raise TypeError(value)
    return str(value)


def thumos_rows(folder: Location) -> Iterator[Row]:
    """From the folder's CLASS_val.txt and CLASS_test.txt."""
    for source in folder.children():
        if not (file := _THUMOS_FILE.fullmatch(source.name)):
            continue
        for number, line in enumerate(read_text(source).splitlines(), start=1):
            place = f"{source}, line {number}"
            match line.strip().rsplit(maxsplit=2):
                case [video, start, end]:
                    label = checked_label(file["label"], place)
                    yield Row(place, video, label, file["subset"], start, end)
                case [_, *_]:
                    raise ActionreelError(f'{place}: expected "VIDEO START END", not {line!r}.')


def checked_label(label: str, place: str) -> str:
    """The label, or "" if it says that nothing happens."""
    folded = fold(label)
    if folded in _PLACEHOLDERS:
        raise ActionreelError(
            f'{place}: the label "{label}" could mean "no action" or "not known". '
            "Leave it empty for the first, and remove the row for the second."
        )
    if not label.isprintable() and any(unicodedata.category(c) == "Cc" for c in label.strip()):
        raise ActionreelError(
            f"{place}: the label {label[:60]!r} holds a line break or another control character. "
            "Remove it, and give each tag its own row."
        )
    return "" if folded in NO_ACTION else label


def rows_of_subset(
    source: Location, rows: Sequence[Row], wanted: str | None, usual: Sequence[str], option: str
) -> list[Row]:
    """The rows of the wanted subset, else of the first `usual` one that holds an action."""
    subsets = {name: _subset_key(name) for name in sorted({row.subset for row in rows})}
    if not any(subsets.values()):
        return list(rows)
    if unassigned := next((row for row in rows if not subsets[row.subset]), None):
        raise ActionreelError(f"{unassigned.place}: the subset is missing. Give every video one.")
    listed = ", ".join({key: name.strip() for name, key in subsets.items()}.values())
    if wanted is None:
        with_actions = {subsets[row.subset] for row in rows if row.label}
        key = next((key for key in usual if key in with_actions), None)
        if key is None:
            raise ActionreelError(
                f"{source} has no actions in a subset called {' or '.join(usual)}. "
                f"Choose among {listed} with {option}."
            )
    elif (key := _subset_key(wanted)) not in subsets.values():
        raise ActionreelError(
            f'{source} has no subset "{wanted}". Choose among {listed} with {option}.'
        )
    return [row for row in rows if subsets[row.subset] == key]


def first_places(rows: Iterable[Row]) -> dict[str, str]:
    """Where each video is first named."""
    places: dict[str, str] = {}
    for row in rows:
        places.setdefault(row.video, row.place)
    return places


def _subset_key(name: str) -> str:
    return _SUBSET_SYNONYMS.get(fold(name), fold(name))
