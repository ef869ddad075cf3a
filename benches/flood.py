"""The HTTP API under more than it takes, and what that does to the heartbeat."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime

from peers import Results
from programs import TOKEN, Bench, Kubechore, percentiles

# The history keeps 50 cron runs of a chore.
SECONDS = 40
SIGNED_IN = f"Host: bench\r\nAuthorization: Bearer {TOKEN}\r\n"
LAST_CHUNK = b"\r\n0\r\n\r\n"
Client = Callable[[asyncio.StreamReader, asyncio.StreamWriter, bytes, Counter[str]], Awaitable[None]]


async def ask_at_once(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: bytes, statuses: Counter[str]
) -> None:
    while True:
        writer.write(request)
        head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        statuses[head.split()[1]] += 1
        length = re.search(r"content-length: (\d+)", head)
        await (reader.readexactly(int(length[1])) if length else reader.readuntil(LAST_CHUNK))


async def stall(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: bytes, statuses: Counter[str]
) -> None:
    """Never finishes its request, or never reads past the status."""
    writer.write(request)
    status = (await reader.readuntil(b"\r\n")).decode().split()[1]
    statuses[status] += 1
    await asyncio.sleep(SECONDS if status == "200" else 1)


# How many clients send each text: past the limits on runs, streams and metrics, but under that on connections.
CROWDS: dict[str, tuple[int, Client, str]] = {
    "reads": (20, ask_at_once, f"GET /v1/runs HTTP/1.1\r\n{SIGNED_IN}\r\n"),
    "metrics": (40, ask_at_once, "GET /metrics HTTP/1.1\r\nHost: bench\r\n\r\n"),
    "wrong token": (20, ask_at_once, "GET /v1/runs HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer no\r\n\r\n"),
    "runs": (50, ask_at_once, f"POST /v1/chores/busy/run HTTP/1.1\r\n{SIGNED_IN}Content-Length: 0\r\n\r\n"),
    "unfinished header": (100, stall, "GET /healthz HTTP/1.1\r\nHo"),
    "unfinished body": (100, stall, f"POST /v1/eval HTTP/1.1\r\n{SIGNED_IN}Content-Length: 9\r\n\r\n"),
    "unread stream": (100, stall, f"GET /v1/stream HTTP/1.1\r\n{SIGNED_IN}\r\n"),
}


async def reconnect(port: int, client: Client, request: str, statuses: Counter[str]) -> None:
    while True:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 24)
        try:
            await client(reader, writer, request.encode(), statuses)
        except (ConnectionError, asyncio.IncompleteReadError):
            statuses["dropped"] += 1
        finally:
            writer.close()


async def flood(bench: Bench) -> Results:
    namespace, statuses = await bench.cluster.namespace(), {name: Counter[str]() for name in CROWDS}
    daemon = Kubechore(bench, namespace).bundled("heartbeat", namespace=namespace, intervalSeconds=1)
    daemon.chore("busy", "{}", "let sum = 0; for n in 0..100_000 { sum += n; } sum")
    with daemon.serve() as program:
        await daemon.await_runs(2)
        started = time.time()
        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS), asyncio.TaskGroup() as clients:
                for name, (count, client, request) in CROWDS.items():
                    for _ in range(count):
                        clients.create_task(reconnect(daemon.port, client, request, statuses[name]))
        for name, counts in statuses.items():
            yield name, dict(sorted(counts.items()))
        yield "daemon", program.usage()
        # The first answers after the flood may still be refusals.
        await asyncio.sleep(1)
        runs = (await daemon.api("GET", "/v1/runs?chore=heartbeat&status=succeeded&limit=50"))["items"]
    delays = []
    for run in (run for run in runs if "scheduledAt" in run):
        due, began = (datetime.fromisoformat(run[key]).timestamp() for key in ("scheduledAt", "startedAt"))
        if started < due <= started + SECONDS:
            delays.append(began + run["durationMs"] / 1000 - due)
    if len(delays) < SECONDS:
        raise RuntimeError(f"the heartbeat renewed its Lease in only {len(delays)} of {SECONDS} slots")
    yield "from slot to renewed Lease", {**percentiles(delays), "slots": len(delays)}
