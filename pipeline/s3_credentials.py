"""The driver's S3 settings, spelled out so that a worker needs none of its own."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import botocore.session


def resolved_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """s3fs options with the endpoint, region and current keys filled in."""
    credentials, endpoint, region = _from_environment(options.get("profile"))
    resolved = {name: value for name, value in options.items() if name != "profile"}
    client = {"region_name": region} | dict(options.get("client_kwargs") or {})
    if "endpoint_url" not in client:
        resolved.setdefault("endpoint_url", endpoint)
    if credentials and "key" not in options:
        # Frozen anew for each task, since temporary keys expire during a long job.
        keys = credentials.get_frozen_credentials()
        resolved |= {"key": keys.access_key, "secret": keys.secret_key, "token": keys.token}
    return resolved | {"client_kwargs": client}


@cache
def _from_environment(profile: str | None) -> tuple[Any, str | None, str]:
    session = botocore.session.Session(profile=profile)
    client = session.create_client("s3").meta
    custom = not client.endpoint_url.endswith(".amazonaws.com")
    return session.get_credentials(), client.endpoint_url if custom else None, client.region_name
