"""kubechore at one size and at ten times that size."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import yaml
from aiohttp import web

import stamp
from cluster import Json, free_port, in_parallel
from peers import REPEATS, Results, median_of
from programs import HERE, Bench, Figures, Kubechore

CRDS = HERE.parent / "tests/e2e/fleet/crds"


async def tenfold(size: int, measure: Callable[[int], Awaitable[Figures]]) -> Results:
    """The small size is over so soon that noise would decide the growth, so it is a median."""
    small = median_of([await measure(size // 10) for _ in range(REPEATS)])
    large = await measure(size)
    yield f"{size // 10:,}", small
    yield f"{size:,}", large
    yield "growth", {key: large[key] / small[key] for key in small}


@asynccontextmanager
async def server(handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> AsyncIterator[str]:
    runner, port = web.ServerRunner(web.Server(handle), shutdown_timeout=0.1), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        await runner.cleanup()


async def install_crds(bench: Bench) -> None:
    for file in ("stand-ins.yaml", "kim/crd-runtimes.yaml"):
        for crd in yaml.safe_load_all((CRDS / file).read_text()):
            await bench.cluster.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
    # The server holds back creates for the first seconds of a CRD.
    await asyncio.sleep(6)


def objects(bench: Bench) -> Results:
    async def measure(count: int) -> Figures:
        daemon = stamp.stamper(bench, await stamp.fill(bench.cluster, count, stamped=True))
        with daemon.serve() as program:
            await daemon.await_runs(count)
            return {"wall_s": program.age(), **program.usage()}

    return tenfold(100_000, measure)


def chores(bench: Bench) -> Results:
    """Each chore runs for each of 500 objects."""

    async def measure(count: int) -> Figures:
        daemon = Kubechore(bench, await stamp.fill(bench.cluster, 500))
        for number in range(count):
            daemon.chore(f"chore-{number}", stamp.WATCH, f"event.object.data.n + {number}")
        with daemon.serve() as program:
            await daemon.await_runs(500 * count)
            return {"wall_s": program.age(), **program.usage()}

    return tenfold(200, measure)


async def ready_runtimes(bench: Bench, count: int) -> str:
    """Fills a new namespace. Names and accounts are as long as the UUIDs that real ones are."""
    namespace = await bench.cluster.namespace()
    runtimes = f"/apis/infrastructuremanager.kyma-project.io/v1/namespaces/{namespace}/runtimes"

    async def create(number: int) -> None:
        labels = {
            "kyma-project.io/global-account-id": f"{number % 50:036}",
            "kyma-project.io/subaccount-id": f"{number % 500:036}",
            "kyma-project.io/broker-plan-name": "aws",
        }
        runtime = {
            "apiVersion": "infrastructuremanager.kyma-project.io/v1",
            "kind": "Runtime",
            "metadata": {"name": f"{number:036}", "labels": labels},
            "spec": {"shoot": {"name": f"shoot-{number}"}},
        }
        await bench.cluster.call("POST", runtimes, runtime)
        await bench.cluster.call("PATCH", f"{runtimes}/{number:036}/status", {"status": {"state": "Ready"}})

    await in_parallel(count, create)
    return namespace


async def billing(bench: Bench) -> Results:
    """From an empty ledger until the sink has every start, and then one report."""
    await install_crds(bench)

    async def measure(count: int) -> Figures:
        namespace, started = await ready_runtimes(bench, count), set[str]()

        async def sink(request: web.BaseRequest) -> web.Response:
            started.add((await request.json())["id"])
            return web.Response(status=201)

        async with server(sink) as url:
            daemon = Kubechore(bench, namespace).bundled("billing", namespace=namespace, sinkUrl=url)
            with daemon.serve() as program:
                await daemon.await_runs(count, 'event="added"')
                report = await daemon.api("POST", "/v1/chores/billing/run")
                if not len(started) == len(report["result"]["billable"]) == count:
                    raise RuntimeError(f"the sink has {len(started)} of {count} starts: {report['error']}")
                return {"wall_s": program.age(), "report_s": report["durationMs"] / 1000, **program.usage()}

    async for result in tenfold(10_000, measure):
        yield result


async def ledger(bench: Bench) -> Results:
    """Billing's sweep and report alone: filling the ledger, finding nothing new, and pruning as many closed entries."""
    await install_crds(bench)
    close_all = """
        import "billing.ledger" as ledger;
        state::update_all(ledger::each_entry(|entry, key| ()).done, |entry, key| ledger::closed(entry, now(), false))"""

    async def measure(count: int) -> Figures:
        namespace = await ready_runtimes(bench, count)
        daemon = Kubechore(bench, namespace).bundled("billing", namespace=namespace, retention="1ms")
        chore = yaml.safe_load((daemon.folder / "chores/billing.yaml").read_text())
        grant = {"resource": chore["triggers"][0]["watch"], "verbs": ["get", "list"]}
        chore |= {"triggers": [], "permissions": [grant], "stateName": "billing"}
        daemon.write("billing.yaml", json.dumps(chore))
        daemon.chore("close", json.dumps(chore), close_all)
        # To the script, a list that leaves them out is as good as their deletion, which would take minutes.
        hidden = chore | {"script": "billing.rhai", "permissions": [grant | {"names": ["none"]}]}
        daemon.write("prune.yaml", json.dumps(hidden))

        async def seconds(name: str, billable: int | None) -> float:
            record = await daemon.api("POST", f"/v1/chores/{name}/run")
            if record["error"] or (billable is not None and len(record["result"]["billable"]) != billable):
                raise RuntimeError(f"{name} went wrong: {record['error']}")
            return float(record["durationMs"]) / 1000

        with daemon.serve() as program:
            figures = {"fill_s": await seconds("billing", count), "idle_s": await seconds("billing", count)}
            await seconds("close", None)
            return {**figures, "prune_s": await seconds("prune", 0), **program.usage()}

    async for result in tenfold(100_000, measure):
        yield result


async def cleanup(bench: Bench) -> Results:
    """One run, in which KEB knows all Shoots but ten."""
    await install_crds(bench)

    async def measure(count: int) -> Figures:
        namespace = await bench.cluster.namespace()
        shoots = f"/apis/core.gardener.cloud/v1beta1/namespaces/{namespace}/shoots"
        rows = [
            {"instanceID": f"id-{n}", "shootName": f"shoot-{n}", "status": {"state": "succeeded"}}
            for n in range(10, count)
        ]

        def shoot(number: int) -> Json:
            return {
                "apiVersion": "core.gardener.cloud/v1beta1",
                "kind": "Shoot",
                "metadata": {"name": f"shoot-{number}"},
            }

        async def keb(request: web.BaseRequest) -> web.Response:
            found = (
                [row for row in rows if row["shootName"] == request.query["shoot"]]
                if "shoot" in request.query
                else rows
            )
            page = found[100 * (int(request.query["page"]) - 1) :][:100]
            return web.json_response({"data": page, "count": len(page), "totalCount": len(found)})

        await in_parallel(count, lambda number: bench.cluster.call("POST", shoots, shoot(number)))
        async with server(keb) as url:
            daemon = Kubechore(bench, namespace)
            daemon.bundled("cleanup", shootNamespace=namespace, runtimeNamespace=namespace, kebUrl=url, minAge="0s")
            with daemon.serve() as program:
                record = await daemon.api("POST", "/v1/chores/cleanup/run")
                if record["error"] or sum(change.get("verb") == "delete" for change in record["changes"]) != 10:
                    raise RuntimeError(f"cleanup did not plan its ten deletes: {record['error']}")
                return {"wall_s": record["durationMs"] / 1000, **program.usage()}

    async for result in tenfold(5000, measure):
        yield result


async def index(bench: Bench) -> Results:
    """The time of one look-up that finds one object, in a small cache and in a large one."""
    look_ups = 20_000
    chore = "triggers: [{watch: configmaps, namespace: $NS, events: [], index: {name: metadata.name}}]"
    script = f"""
        let maps = kube("configmaps", "$NS").cached();
        for n in 0..{look_ups} {{ maps.by("name", `map-0000${{10 + n % 90}}`)[0].data.n }}"""
    for count in (100, 100_000):
        daemon = Kubechore(bench, await stamp.fill(bench.cluster, count)).chore("find", chore, script)
        with daemon.serve():
            while "objects" not in (await daemon.api("GET", "/v1/chores/find"))["triggers"][0]:
                await asyncio.sleep(0.2)
            runs = [await daemon.api("POST", "/v1/chores/find/run") for _ in range(REPEATS)]
            await daemon.await_runs(REPEATS)
            yield f"{count:,}", median_of([{"look_up_us": 1000 * run["durationMs"] / look_ups} for run in runs])
