"""Operators, the journal and tenants, each at its usual size and at ten times that."""

import asyncio
import json
import resource
import time
from contextlib import suppress

import stamp
from cluster import in_parallel
from peers import Results
from programs import Bench, Figures, Kubechore, usage_of
from scale import tenfold

OPERATOR = """
triggers: [{watch: podtemplates, namespace: $NS, events: [added, modified], owns: [configmaps]}]
permissions: [{resource: configmaps, verbs: [create, patch, delete], namespaces: [$NS]}]
"""
THREE_CHILDREN = """
children(["a", "b", "c"].map(|part| #{
    kind: "ConfigMap",
    metadata: #{ name: `${event.name}-${part}` },
    data: #{ image: event.object.template.spec.containers[0].image },
}));
"""
DELETER = """
budget: {deletes: 20000, per: 1h}
undo: deletes
limits: {deletes: 20000, writes: 20000, timeout: 10m}
permissions: [{resource: configmaps, verbs: [list, delete], namespaces: [$NS]}]
"""
DELETE_ALL = """
let maps = kube("configmaps", "$NS");
for cm in maps.scan(#{ labelSelector: "bench=yes" }) { maps.delete(cm); }
"""


def operator(bench: Bench) -> Results:
    """From the start until each owner has its three children."""

    async def measure(count: int) -> Figures:
        namespace = await bench.cluster.namespace()
        owners = f"/api/v1/namespaces/{namespace}/podtemplates"
        template = {"spec": {"containers": [{"name": "web", "image": "web"}]}}
        await in_parallel(
            count, lambda n: bench.cluster.call("POST", owners, {"metadata": {"name": f"o-{n}"}, "template": template})
        )
        daemon = Kubechore(bench, namespace).chore("operator", OPERATOR, THREE_CHILDREN)
        with daemon.serve() as program:
            await daemon.await_runs(count)
            figures = {"wall_s": program.age(), **program.usage()}
        await expect(bench, namespace, "kubechore.dev/child-of", 3 * count)
        return figures

    return tenfold(10_000, measure)


def deletes(bench: Bench) -> Results:
    """One run with a budget deletes each object, and then `kubechore undo` brings them all back."""

    async def measure(count: int) -> Figures:
        namespace = await stamp.fill(bench.cluster, count)
        daemon = Kubechore(bench, namespace).chore("tidy", DELETER, DELETE_ALL)
        # By default, one chore's share of the journal ends at about 9,500 deletes.
        (daemon.folder / "config.yaml").write_text("journal: {maxSize: 128Mi}")
        with daemon.serve("--config=config.yaml") as program:
            record = await daemon.api("POST", "/v1/chores/tidy/run")
            if record["error"]:
                raise RuntimeError(f"the run failed: {record['error']}")
            figures = {"wall_s": record["durationMs"] / 1000, **program.usage()}
            await expect(bench, namespace, "bench=yes", 0)
            figures |= await undo(bench, namespace, record["id"])
        await expect(bench, namespace, "bench=yes", count)
        return figures

    return tenfold(20_000, measure)


async def undo(bench: Bench, namespace: str, run: str) -> Figures:
    def cpu_of_ended_children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    started, cpu = time.perf_counter(), cpu_of_ended_children()
    command = ["undo", run, "--yes", "-n", namespace, f"--kubeconfig={bench.cluster.kubeconfig()}"]
    process = await asyncio.create_subprocess_exec(bench.binary, *command, stdout=asyncio.subprocess.DEVNULL)
    peak = 0.0
    while process.returncode is None:
        # It may have just ended.
        with suppress(OSError, KeyError):
            peak = usage_of(process.pid)["peak_mib"]
        await asyncio.sleep(0.05)
    return {"undo_wall_s": time.perf_counter() - started, "undo_cpu_s": cpu_of_ended_children() - cpu, "undo_mib": peak}


async def expect(bench: Bench, namespace: str, selector: str, count: int) -> None:
    found = len((await bench.cluster.call("GET", f"{stamp.collection(namespace)}?labelSelector={selector}"))["items"])
    if found != count:
        raise RuntimeError(f"{found} ConfigMaps have {selector}, and not {count}")


def tenants(bench: Bench) -> Results:
    """From the start until each tenant has patched its 20 objects. Only the workers that are left are measured."""
    cluster, objects = bench.cluster, 20

    async def add_tenant(home: str) -> None:
        namespace = await stamp.fill(cluster, objects)
        await cluster.call("PATCH", f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {"tenant-of": home}}})
        rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}"
        rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch", "patch"]}
        await cluster.call("POST", f"{rbac}/roles", {"metadata": {"name": "stamp"}, "rules": [rule]})
        binding = {
            "metadata": {"name": "stamp"},
            "roleRef": {"kind": "Role", "name": "stamp"},
            "subjects": [{"kind": "ServiceAccount", "name": "kubechore"}],
        }
        await cluster.call("POST", f"{rbac}/rolebindings", binding)
        files = {"stamp.yaml": stamp.CHORE.replace("$NS", namespace), "stamp.rhai": stamp.SCRIPT.replace("HELD", "")}
        metadata = {"name": "chores", "labels": {"kubechore.dev/chores": "true"}}
        await cluster.call("POST", stamp.collection(namespace), {"metadata": metadata, "data": files})

    async def measure(count: int) -> Figures:
        daemon = Kubechore(bench, await cluster.namespace())
        await in_parallel(count, lambda _: add_tenant(daemon.namespace))
        config = {"tenants": {"namespaceSelector": f"tenant-of={daemon.namespace}"}}
        (daemon.folder / "config.yaml").write_text(json.dumps(config))
        with daemon.serve("--config=config.yaml") as program:
            await daemon.await_runs(count * objects)
            wall, workers = program.age(), list(program.children())
            return {
                "wall_s": wall,
                **program.usage(),
                "workers": len(workers),
                "workers_cpu_s": sum(worker["cpu_s"] for worker in workers),
                "workers_mib": sum(worker["own_mib"] for worker in workers),
            }

    return tenfold(500, measure)
