"""What bad chores cost the daemon, etcd and a healthy chore."""

import asyncio
import base64
import re
import secrets
import time
from contextlib import suppress

import aiohttp
from aiohttp import web

import stamp
from cluster import Json, free_port, until
from peers import Results
from programs import Bench, Kubechore, percentiles
from scale import server

MIB = 1 << 20
TICK = "triggers: [{cron: '@every 1s'}]"
LATENESS = "print(`late=${(now() - event.scheduledAt).millis}`)"


async def ended(daemon: Kubechore, chore: str) -> dict[str, int]:
    """How many of the chore's runs have each status."""
    pattern = rf'kubechore_runs_total{{chore="{chore}",.*status="(\w+)"}} (\d+)'
    counts = {"succeeded": 0, "failed": 0, "skipped": 0}
    for status, count in re.findall(pattern, await daemon.text("GET", "/metrics")):
        counts[status] += int(count)
    return counts


async def run(daemon: Kubechore, chore: str, error: str | None = None) -> Json:
    """The record of a run that must end with this kind of error, or with none."""
    record = await daemon.api("POST", f"/v1/chores/{chore}/run")
    if (record["error"] or {}).get("kind") != error:
        raise RuntimeError(f"{chore} should have ended with {error}, and gave {record['error']}")
    return record


async def shares(bench: Bench) -> Results:
    """Healthy chores beside three hung watch chores, eight hung startup chores and three admission chores that loop."""

    async def hang(_: web.BaseRequest) -> web.StreamResponse:
        await asyncio.sleep(3600)
        return web.Response()

    namespace, reviewed = await stamp.fill(bench.cluster, 100), await bench.cluster.namespace()
    daemon, collection = Kubechore(bench, namespace), f"/api/v1/namespaces/{reviewed}/secrets"

    async def review(labels: dict[str, str]) -> float:
        started = time.perf_counter()
        await bench.cluster.call("POST", f"{collection}?dryRun=All", {"metadata": {"name": "a", "labels": labels}})
        return time.perf_counter() - started

    async def keep_looping() -> None:
        while True:
            with suppress(aiohttp.ClientResponseError):
                await review({"loop": "yes"})

    async def is_registered() -> bool:
        await review({})
        return (await ended(daemon, "reviewer"))["succeeded"] > 0

    async with server(hang) as url:
        grant, call = f"permissions: [{{url: '{url}/', methods: [GET]}}]", f'http::get("{url}/", #{{timeout: "30s"}})'
        for number in range(8):
            daemon.chore(f"start-{number}", f"triggers: [{{startup: true}}]\n{grant}", call)
        for number in range(3):
            daemon.chore(f"hung-{number}", stamp.WATCH + grant, call)
            trigger = "triggers: [{validate: secrets, objectSelector: loop, failurePolicy: Ignore}]"
            daemon.chore(f"loop-{number}", trigger, "loop {}")
        daemon.chore("reviewer", "triggers: [{validate: secrets}]", "").chore("tick", TICK, LATENESS)
        with daemon.serve("--workers=8", f"--webhook-url=https://127.0.0.1:{free_port()}") as program:
            await until(is_registered)
            loops = [asyncio.create_task(keep_looping()) for _ in range(4)]
            await asyncio.sleep(2)
            started = time.perf_counter()
            daemon.chore("stamp", stamp.CHORE, stamp.SCRIPT.replace("HELD", ""))
            while (await ended(daemon, "stamp"))["succeeded"] < 100:
                await asyncio.sleep(0.05)
            yield "a watch chore's 100 objects", {"wall_s": time.perf_counter() - started}
            times = []
            for _ in range(100):
                times.append(await review({}))
                await asyncio.sleep(0.1)
            yield "a review", {**percentiles(times), "longest_ms": 1000 * max(times)}
            lateness = [int(ms) / 1000 for ms in re.findall(r"late=(\d+)", program.log.read_text())]
            yield "a cron's lateness", {**percentiles(lateness), **await ended(daemon, "tick")}
            for loop in loops:
                loop.cancel()


async def large_objects(bench: Bench) -> Results:
    """A scan of 260 Secrets of 1 MB under a limit of 16Mi."""
    namespace = await bench.cluster.namespace()
    for number in range(260):
        data = {"value": base64.b64encode(secrets.token_bytes(1_000_000)).decode()}
        secret = {"metadata": {"name": f"secret-{number}"}, "data": data}
        await bench.cluster.call("POST", f"/api/v1/namespaces/{namespace}/secrets", secret)
    chore = "permissions: [{resource: secrets, verbs: [list]}]\nlimits: {memory: 16Mi}"
    script = 'let count = 0; for secret in kube("secrets", "$NS").scan() { count += 1; } count'
    daemon = Kubechore(bench, namespace).chore("scan", chore, script)
    with daemon.serve() as program:
        record = await run(daemon, "scan")
        yield "scan", {"objects": record["result"], "wall_s": record["durationMs"] / 1000, **program.usage()}


async def hungry(bench: Bench) -> Results:
    """With --run-memory=256Mi, 60 objects for a chore that eats its 128Mi, in three ways."""
    for manner, script in {
        "small maps": "let held = []; loop { held.push(#{ text: `item ${held.len()}` }); }",
        "large blocks": "let held = []; loop { held.push(blob(100000, 1)); }",
        "doubling": 'let text = "abc"; loop { text += text; }',
    }.items():
        daemon = Kubechore(bench, await stamp.fill(bench.cluster, 60)).chore("tick", TICK, "1")
        daemon.chore("hungry", stamp.WATCH + "limits: {memory: 128Mi}", script)
        with daemon.serve("--run-memory=256Mi") as program:
            while (await daemon.api("GET", "/v1/chores/hungry"))["failingCount"] < 60:
                await asyncio.sleep(0.5)
            skipped = (await ended(daemon, "tick"))["skipped"]
            yield manner, {"wall_s": program.age(), **program.usage(), "skipped_slots": skipped}


async def state(bench: Bench) -> Results:
    """How much etcd grows by a run that writes one key for ever, and by two ways to fill 20,000 keys of 500 bytes."""
    database = bench.cluster.folder / "etcd/member/snap/db"
    daemon = Kubechore(bench, await bench.cluster.namespace())
    text = 'let text = ""; text.pad({}, "x"); '.format
    daemon.chore("flood", "{}", text(60_000) + 'let n = 0; loop { n += 1; state::set("key", text + n); }')
    at_once = "let all = #{}; for n in 0..20000 { all[`key-${n}`] = text; } state::set_all(all)"
    daemon.chore("at-once", "{}", text(500) + at_once)
    one_by_one = "for n in 0..20000 { state::set(`key-${n}`, text); }"
    daemon.chore("one-by-one", "limits: {timeout: 10m}", text(500) + one_by_one)
    with daemon.serve():
        for chore, error in {"flood": "LimitExceeded", "at-once": None, "one-by-one": None}.items():
            before = database.stat().st_blocks
            record = await run(daemon, chore, error)
            await asyncio.sleep(1)
            growth = (database.stat().st_blocks - before) * 512 / MIB
            yield chore, {"wall_s": record["durationMs"] / 1000, "etcd_mib": growth}


async def failing(bench: Bench) -> Results:
    """A chore that makes one request and fails, over 10,000 objects, for 90 s."""
    daemon = Kubechore(bench, await stamp.fill(bench.cluster, 10_000))
    daemon.chore("failing", stamp.WATCH, 'kube("configmaps", "$NS").get(event.name); throw "no"')
    before = await bench.cluster.config_map_requests()
    with daemon.serve() as program:
        await asyncio.sleep(90)
        requests = await bench.cluster.config_map_requests() - before
        yield "90 s", {"requests": requests, "log_kib": program.log.stat().st_size / 1024, **program.usage()}
