"""How promptly kubechore reacts, and whether its memory stays flat."""

import asyncio
import base64
import json
import random
import re
import signal
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web

import stamp
from cluster import Json, free_port, until
from peers import Results
from programs import Bench, Kubechore, percentiles
from scale import server


async def edit_until_live(daemon: Kubechore, number: int) -> float:
    """From saving the script until a run gives its new result."""

    async def is_live() -> bool:
        return bool(json.loads(await daemon.text("POST", "/v1/chores/edited/run?dryRun=true"))["result"] == number)

    started = time.perf_counter()
    daemon.write("edited.rhai", str(number))
    await until(is_live, every=0.005)
    return time.perf_counter() - started


async def reload(bench: Bench) -> Results:
    daemon = Kubechore(bench, await bench.cluster.namespace()).chore("edited", "{}", "-1")
    for number in range(199):
        daemon.chore(f"chore-{number}", stamp.CHORE, stamp.SCRIPT.replace("HELD", ""))
    with daemon.serve():
        await daemon.api("GET", "/v1/chores/edited")
        yield "one edit among 200 chores", percentiles([await edit_until_live(daemon, number) for number in range(100)])


async def cron(bench: Bench) -> Results:
    """How late the slots of ten chores start, each due every second, while another patches 10,000 objects."""
    daemon = stamp.stamper(bench, await stamp.fill(bench.cluster, 10_000))
    for number in range(10):
        daemon.chore(
            f"tick-{number}", "triggers: [{cron: '@every 1s'}]", "print(`late=${(now() - event.scheduledAt).millis}`)"
        )
    with daemon.serve() as program:
        await daemon.await_runs(10_000, 'chore="stamp"')
        lateness = [int(ms) / 1000 for ms in re.findall(r"late=(\d+)", program.log.read_text())]
    yield "lateness", {**percentiles(lateness), "slots": len(lateness)}


async def admission(bench: Bench) -> Results:
    """Reviews sent straight to the webhook, one after another on one TLS connection."""
    namespace, port = await bench.cluster.namespace(), free_port()
    script = 'if event.object.label("team") == () { deny("it needs the label team"); }'
    daemon = Kubechore(bench, namespace).chore("check", "triggers: [{validate: podtemplates}]", script)
    pod = {"spec": {"containers": [{"name": "web", "image": "web", "args": ["x" * 100] * 20}]}}
    request = {
        "uid": "1",
        "operation": "CREATE",
        "namespace": "team",
        "name": "web",
        "userInfo": {"username": "dev"},
        "kind": {"group": "", "version": "v1", "kind": "PodTemplate"},
        "resource": {"group": "", "version": "v1", "resource": "podtemplates"},
        "object": {
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": {"name": "web", "labels": {"team": "a"}},
            "template": pod,
        },
    }
    review = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})

    async def registered() -> list[Json]:
        found = await bench.cluster.call("GET", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations")
        return [webhook["clientConfig"] for item in found["items"] for webhook in item["webhooks"]]

    with daemon.serve(f"--webhook-url=https://127.0.0.1:{port}"):
        await until(registered)
        [endpoint] = await registered()
        trust, times = ssl.create_default_context(cadata=base64.b64decode(endpoint["caBundle"]).decode()), []
        for _ in range(5100):
            started = time.perf_counter()
            async with bench.http.post(endpoint["url"], data=review, ssl=trust) as response:
                answer = await response.read()
            times.append(time.perf_counter() - started)
            if not json.loads(answer)["response"]["allowed"]:
                raise RuntimeError(f"the review was refused: {answer!r}")
    yield "round trip", percentiles(times[100:])


@asynccontextmanager
async def slow_proxy(bench: Bench, in_flight: list[int]) -> AsyncIterator[str]:
    """Adds 20 ms to each call, and notes how many patches are under way as each one arrives."""
    under_way = 0

    async def forward(request: web.BaseRequest) -> web.StreamResponse:
        nonlocal under_way
        is_patch = request.method == "PATCH"
        under_way += is_patch
        in_flight.extend([under_way] * is_patch)
        headers = {name: request.headers[name] for name in ("Accept", "Content-Type") if name in request.headers}
        body, response = await request.read(), web.StreamResponse()
        await asyncio.sleep(0.02)
        with suppress(aiohttp.ClientError, ConnectionError):
            call = bench.cluster.http.request(
                request.method, request.path_qs, headers=headers, data=body or None, raise_for_status=False
            )
            async with call as upstream:
                response.set_status(upstream.status)
                await response.prepare(request)
                async for chunk in upstream.content.iter_any():
                    await response.write(chunk)
        under_way -= is_patch
        return response

    async with server(forward) as url:
        yield url


async def slow_api(bench: Bench) -> Results:
    daemon, in_flight = stamp.stamper(bench, await stamp.fill(bench.cluster, 2000)), list[int]()
    async with slow_proxy(bench, in_flight) as url:
        with daemon.serve(through=url) as program:
            await daemon.await_runs(2000)
            wall = program.age()
    yield "calls in flight", {"median": sorted(in_flight)[len(in_flight) // 2], "most": max(in_flight), "wall_s": wall}


async def endurance(bench: Bench) -> Results:
    """5,000 objects are resynced over and over, while a script is edited 1,000 times."""
    daemon = Kubechore(bench, await stamp.fill(bench.cluster, 5000)).chore("edited", "{}", "-1")
    daemon.chore("busy", stamp.WATCH.replace("}]", ", resync: 1s}]"), "#{ name: event.name, n: event.object.data.n }")
    with daemon.serve() as program:
        await daemon.await_runs(5000)
        for step in range(1, 11):
            for number in range(100):
                await edit_until_live(daemon, 100 * step + number)
            await daemon.await_runs(100_000 * step, 'chore="busy"')
            if step in (1, 2, 5, 10):
                yield f"{100 * step} reloads", {"runs": await daemon.runs('chore="busy"'), **program.usage()}


async def takeover(bench: Bench) -> Results:
    """From the signal to the leader until the other replica has run its startup chore."""
    for name, number in (("SIGTERM", signal.SIGTERM), ("SIGKILL", signal.SIGKILL)):
        times = []
        for _ in range(3):
            namespace = await bench.cluster.namespace()
            first, second = (
                Kubechore(bench, namespace).chore("boot", "triggers: [{startup: true}]", "1") for _ in "12"
            )
            with first.serve("--leader-elect") as leader:
                await first.await_runs(1)
                with second.serve("--leader-elect"):
                    await asyncio.sleep(2 + 2 * random.random())
                    started = time.perf_counter()
                    leader.process.send_signal(number)
                    await second.await_runs(1)
                    times.append(time.perf_counter() - started)
        yield name, {"shortest_s": min(times), "longest_s": max(times)}


async def isolation(bench: Bench) -> Results:
    """The same scripts in the daemon and in a worker process, requested in turns."""
    daemon = Kubechore(bench, await bench.cluster.namespace())
    scripts = {"empty": "1", "calls": 'for n in 0..10 { metrics::gauge("n", n); }'}
    for name, script in scripts.items():
        daemon.chore(f"{name}-none", "{}", script).chore(f"{name}-process", "isolation: process", script)

    async def run(chore: str) -> float:
        started = time.perf_counter()
        record = json.loads(await daemon.text("POST", f"/v1/chores/{chore}/run"))
        if record["status"] != "succeeded":
            raise RuntimeError(f"a run failed: {record}")
        return time.perf_counter() - started

    with daemon.serve() as program:
        await daemon.api("GET", "/v1/chores")
        await run("empty-none")
        yield "the first run of a worker", {"ms": 1000 * await run("empty-process")}
        for name in scripts:
            pairs = [(await run(f"{name}-none"), await run(f"{name}-process")) for _ in range(2000)]
            yield f"{name}, in the daemon", percentiles([inside for inside, _ in pairs])
            yield f"{name}, in a worker", percentiles([apart for _, apart in pairs])
        for worker in program.children():
            yield "an idle worker", worker
