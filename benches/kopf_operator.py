"""The stamp chore for kopf, as lean as kopf gets: one async event handler, and no Events or scanning."""

import os
from typing import Any

import kopf

HOLD = bool(os.environ["HOLD"])
# kopf.index would be the natural place, but it takes minutes to fill at this size, which would flatter the comparison.
held: dict[str, kopf.Body] = {}


@kopf.on.startup()
async def trim(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.watching.label_selectors["configmaps"] = "bench=yes"


@kopf.on.event("v1", "configmaps")
async def stamp(event: kopf.RawEvent, body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
    if HOLD:
        held[body["metadata"]["name"]] = body
    if event["type"] == "DELETED" or body.metadata.annotations.get("seen") == body["data"]["n"]:
        return
    patch.metadata.annotations["seen"] = body["data"]["n"]
    if HOLD:
        patch.metadata.annotations["held"] = str(len(held))
