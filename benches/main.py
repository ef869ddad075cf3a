"""Runs the workloads, each on a control plane of its own, and prints one line of JSON for each result."""

import argparse
import asyncio
import json
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

import containment
import features
import flood
import peers
import response
import scale
from cluster import control_plane
from programs import Bench

ALL: list[Callable[[Bench], peers.Results]] = [
    *(peers.idle, peers.burst, peers.hold, peers.latency),
    *(scale.objects, scale.chores, scale.billing, scale.ledger, scale.cleanup, scale.index),
    *(features.operator, features.deletes, features.tenants),
    *(response.reload, response.cron, response.admission, response.slow_api, response.endurance, response.takeover),
    *(response.isolation, flood.flood),
    *(containment.shares, containment.large_objects, containment.hungry, containment.state, containment.failing),
]
WORKLOADS = {workload.__name__: workload for workload in ALL}
LONGEST_WORKLOAD_SECONDS = 1200


async def run(name: str, tools: Path, binary: Path, compiled: Path, baseline: Path | None) -> None:
    with TemporaryDirectory(prefix="kubechore-bench-") as folder:
        async with (
            asyncio.timeout(LONGEST_WORKLOAD_SECONDS),
            control_plane(tools, Path(folder)) as cluster,
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as http,
        ):
            async for subject, figures in WORKLOADS[name](Bench(cluster, binary, compiled, baseline, http)):
                rounded = {key: round(value, 3) for key, value in figures.items()}
                load = round(os.getloadavg()[0], 1)
                print(json.dumps({"workload": name, "of": subject, **rounded, "load": load}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, required=True, help="the folder with etcd and kube-apiserver")
    parser.add_argument("--binary", type=Path, required=True, help="the kubechore to measure")
    parser.add_argument("--compiled", type=Path, required=True, help="the compiled operator to measure it beside")
    parser.add_argument("--baseline", type=Path, help="another kubechore, to take turns with in place of kopf")
    parser.add_argument("workloads", nargs="*", help=f"some of: {', '.join(WORKLOADS)} (default: all)")
    arguments = parser.parse_args()
    tools, binary, compiled = arguments.tools.resolve(), arguments.binary.resolve(), arguments.compiled.resolve()
    baseline = arguments.baseline.resolve() if arguments.baseline else None
    for name in set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {name}: pick from {', '.join(WORKLOADS)}")
    for name in arguments.workloads or WORKLOADS:
        asyncio.run(run(name, tools, binary, compiled, baseline))


if __name__ == "__main__":
    main()
