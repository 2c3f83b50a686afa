"""The speed of the last extraction of each kind, from which `--dry-run` estimates the next."""

import json
from contextlib import suppress

from pipeline.extraction_setup import ExtractionSetup
from pipeline.storage import Location

# In a shorter job, start-up hides the rate.
_SHORTEST_MEASURED_SECONDS = 20


def remember_speed(setup: ExtractionSetup, times_real_time: float, job_seconds: float) -> None:
    if job_seconds >= _SHORTEST_MEASURED_SECONDS:
        with suppress(OSError):
            _note(setup).write_json(times_real_time)


def remembered_speed(setup: ExtractionSetup) -> float | None:
    with suppress(OSError, ValueError, TypeError):
        return float(json.loads(_note(setup).read_bytes()))
    return None


def _note(setup: ExtractionSetup) -> Location:
    recipe = setup.recipe
    kind = [recipe.backbone, *recipe.streams, str(recipe.crops), setup.flow_backend or "auto"]
    return setup.cache.folder / "speed" / f"{'-'.join(kind)}.json"
