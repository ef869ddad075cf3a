"""The workloads on which kubechore runs side by side with a compiled operator, and with kopf or another build."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from statistics import median

import stamp
from cluster import Json
from programs import Bench, Figures, Program, compiled, kopf, percentiles

Peer = Callable[[Bench, str, bool], AbstractContextManager[Program]]
Results = AsyncIterator[tuple[str, Figures]]
REPEATS = 3
SETTLE_SECONDS = 8


def median_of(rounds: list[Figures]) -> Figures:
    return {key: median(one[key] for one in rounds) for key in rounds[0]}


def peers_of(bench: Bench) -> dict[str, Peer]:
    peers: dict[str, Peer] = {"kubechore": stamp.kubechore, "compiled": compiled}
    if bench.baseline is None:
        return {**peers, "kopf": kopf}
    other = replace(bench, binary=bench.baseline)
    return {**peers, "baseline": lambda _, namespace, hold: stamp.kubechore(other, namespace, hold)}


async def side_by_side(peers: dict[str, Peer], measure: Callable[[Peer], Awaitable[Figures]]) -> Results:
    """The peers take turns, so that noise meets all alike. Each figure is a median."""
    rounds = [{name: await measure(peer) for name, peer in peers.items()} for _ in range(REPEATS)]
    medians = {name: median_of([one[name] for one in rounds]) for name in peers}
    for result in medians.items():
        yield result
    unit = medians.pop("compiled")
    for name, figures in medians.items():
        yield f"{name} / compiled", {key: value / unit[key] for key, value in figures.items()}


def idle(bench: Bench) -> Results:
    async def measure(peer: Peer) -> Figures:
        namespace = await stamp.fill(bench.cluster, 1)
        async with bench.cluster.changes(stamp.collection(namespace)) as changes:
            with peer(bench, namespace, False) as program:
                await stamp.next_stamp(changes)
                await asyncio.sleep(SETTLE_SECONDS)
                return {"rss_mib": program.usage()["rss_mib"]}

    return side_by_side(peers_of(bench), measure)


def burst(bench: Bench) -> Results:
    async def measure(peer: Peer) -> Figures:
        namespace = await stamp.fill(bench.cluster, 2000)
        async with bench.cluster.changes(stamp.collection(namespace)) as changes:
            await asyncio.sleep(0.5)
            before = await bench.cluster.config_map_requests()
            with peer(bench, namespace, False) as program:
                await stamp.await_stamps(changes, 2000)
                wall = program.age()
                # The echoes of its own patches are part of the work.
                await asyncio.sleep(1)
                usage = program.usage()
            await asyncio.sleep(0.5)
            return {"wall_s": wall, **usage, "requests": await bench.cluster.config_map_requests() - before}

    return side_by_side(peers_of(bench), measure)


async def hold(bench: Bench) -> Results:
    # With its metadata, each comes to about 2 KB.
    namespace = await stamp.fill(bench.cluster, 10_000, stamped=True, padding=1500)
    maps = stamp.collection(namespace)

    async def measure(peer: Peer) -> Figures:
        await stamp.create(bench.cluster, namespace, "probe")
        async with bench.cluster.changes(maps) as changes:
            with peer(bench, namespace, True) as program:
                while int((await stamp.next_stamp(changes))["annotations"]["held"]) <= 10_000:
                    await asyncio.sleep(0.05)
                    await bench.cluster.call("PATCH", f"{maps}/probe", {"data": {"n": str(program.age())}})
                await asyncio.sleep(SETTLE_SECONDS)
                usage = program.usage()
        await bench.cluster.call("DELETE", f"{maps}/probe")
        return usage

    async for result in side_by_side({**peers_of(bench), "kubechore with keep": stamp.keeping_little}, measure):
        yield result


async def latency(bench: Bench) -> Results:
    """From a create to the sight of its patch. For the floor, the benchmark makes the patch itself."""
    cluster = bench.cluster

    async def once(namespace: str, name: str, changes: AsyncIterator[Json], by_ourselves: bool) -> float:
        async def react() -> None:
            if by_ourselves:
                await anext(changes)
                patch = {"metadata": {"annotations": {"seen": "1"}}}
                await cluster.call("PATCH", f"{stamp.collection(namespace)}/{name}", patch)
            await stamp.next_stamp(changes)

        started = time.perf_counter()
        await asyncio.gather(stamp.create(cluster, namespace, name), react())
        return time.perf_counter() - started

    async def measure(peer: Peer | None) -> list[float]:
        namespace = await cluster.namespace()
        async with cluster.changes(stamp.collection(namespace)) as changes:
            with peer(bench, namespace, False) if peer else nullcontext():
                times = [await once(namespace, f"map-{number}", changes, peer is None) for number in range(210)]
        # The first ones wait for the program to start.
        return times[10:]

    contenders: dict[str, Peer | None] = {"floor": None, **peers_of(bench)}
    rounds = [{name: await measure(peer) for name, peer in contenders.items()} for _ in range(REPEATS)]
    for name in contenders:
        yield name, percentiles([seconds for one in rounds for seconds in one[name]])
