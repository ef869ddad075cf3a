"""The ordinary chore that most workloads use: copy a ConfigMap's `data.n` into its annotation `seen`."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager

from cluster import Cluster, Json, in_parallel
from programs import Bench, Kubechore, Program

WATCH = "triggers: [{watch: configmaps, namespace: $NS, labelSelector: bench=yes}]\n"
CHORE = WATCH + "permissions: [{resource: configmaps, verbs: [patch], namespaces: [$NS]}]\n"
SCRIPT = """
let cm = event.object;
if event.type != "deleted" && cm.metadata.annotations?.seen != cm.data.n {
    let maps = kube("configmaps", cm.metadata.namespace);
    maps.patch(cm.metadata.name, #{ metadata: #{ annotations: #{ seen: cm.data.n HELD } } });
}
"""


def stamper(bench: Bench, namespace: str, hold: bool = False, chore: str = CHORE) -> Kubechore:
    script = SCRIPT.replace("HELD", ", held: `${maps.cached().count()}`" if hold else "")
    return Kubechore(bench, namespace).chore("stamp", chore, script)


def kubechore(bench: Bench, namespace: str, hold: bool) -> AbstractContextManager[Program]:
    return stamper(bench, namespace, hold).serve()


def keeping_little(bench: Bench, namespace: str, hold: bool) -> AbstractContextManager[Program]:
    chore = CHORE.replace("bench=yes", "bench=yes, keep: [metadata.annotations, data.n]")
    return stamper(bench, namespace, hold, chore).serve()


def collection(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/configmaps"


async def create(cluster: Cluster, namespace: str, name: str, stamped: bool = False, padding: int = 0) -> None:
    metadata = {"name": name, "labels": {"bench": "yes"}, "annotations": {"seen": "1"} if stamped else None}
    data = {"n": "1", "padding": secrets.token_hex(padding // 2)} if padding else {"n": "1"}
    await cluster.call("POST", collection(namespace), {"metadata": metadata, "data": data})


async def fill(cluster: Cluster, count: int, stamped: bool = False, padding: int = 0) -> str:
    """A new namespace with this many ConfigMaps."""
    namespace = await cluster.namespace()
    await in_parallel(count, lambda number: create(cluster, namespace, f"map-{number:06}", stamped, padding))
    return namespace


async def next_stamp(changes: AsyncIterator[Json]) -> Json:
    """The metadata of the next object that is seen with its stamp."""
    async for changed in changes:
        metadata: Json = changed["metadata"]
        is_stamped = "seen" in metadata.get("annotations", {})
        if is_stamped and metadata["annotations"]["seen"] == changed["data"]["n"]:
            return metadata
    raise RuntimeError("the API server closed the benchmark's own watch")


async def await_stamps(changes: AsyncIterator[Json], count: int) -> None:
    names: set[str] = set()
    while len(names) < count:
        names.add((await next_stamp(changes))["name"])
