"""A throwaway control plane on loopback, and a small client for it."""

import asyncio
import json
import secrets
import socket
import ssl
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

Json = dict[str, Any]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


async def until(condition: Callable[[], Awaitable[object]], every: float = 0.05) -> None:
    while not await condition():
        await asyncio.sleep(every)


async def in_parallel(count: int, work: Callable[[int], Awaitable[object]]) -> None:
    numbers = iter(range(count))

    async def worker() -> None:
        for number in numbers:
            await work(number)

    await asyncio.gather(*(worker() for _ in range(16)))


@dataclass
class Cluster:
    http: aiohttp.ClientSession
    folder: Path
    url: str
    token: str

    async def call(self, method: str, path: str, body: Json | None = None) -> Json:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        async with self.http.request(method, path, json=body, headers={"Content-Type": kind}) as response:
            answer: Json = json.loads(await response.read())
            return answer

    async def namespace(self) -> str:
        name = f"bench-{secrets.token_hex(4)}"
        await self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def kubeconfig(self, url: str | None = None) -> Path:
        """For the API server itself, or for a plain-HTTP proxy in front of it."""
        trust = {} if url else {"certificate-authority": str(self.folder / "certs/apiserver.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "bench",
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            "clusters": [{"name": "bench", "cluster": {"server": url or self.url, **trust}}],
            "users": [{"name": "bench", "user": {"token": self.token}}],
        }
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_text(json.dumps(config))
        return path

    @asynccontextmanager
    async def changes(self, collection: str) -> AsyncIterator[AsyncIterator[Json]]:
        """Each object that is added or modified from now on."""
        version = (await self.call("GET", f"{collection}?limit=1"))["metadata"]["resourceVersion"]

        async def objects(lines: aiohttp.StreamReader) -> AsyncIterator[Json]:
            async for line in lines:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise RuntimeError(f"the benchmark's own watch failed: {event}")
                if event["type"] != "DELETED":
                    yield event["object"]

        async with self.http.get(f"{collection}?watch=true&resourceVersion={version}") as response:
            yield objects(response.content)

    async def config_map_requests(self) -> int:
        """How many the server has finished. A watch counts once it has ended."""
        async with self.http.get("/metrics") as response:
            lines = (await response.text()).splitlines()
        counted = (line for line in lines if line.startswith("apiserver_request_total{"))
        return sum(int(float(line.split()[-1])) for line in counted if 'resource="configmaps"' in line)


@asynccontextmanager
async def control_plane(tools: Path, folder: Path) -> AsyncIterator[Cluster]:
    etcd, peer, port = (free_port() for _ in range(3))
    token, store = secrets.token_hex(16), f"http://127.0.0.1:{etcd}"
    (folder / "tokens.csv").write_text(f"{token},bench,1,system:masters\n")
    commands = [
        f"etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store}"
        f" --listen-peer-urls=http://127.0.0.1:{peer}",
        f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1"
        f" --secure-port={port} --cert-dir=certs --endpoint-reconciler-type=none --token-auth-file=tokens.csv"
        " --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24 --service-account-issuer=bench"
        " --service-account-key-file=account.key --service-account-signing-key-file=account.key",
    ]
    make_key = await asyncio.create_subprocess_exec("openssl", "genrsa", "-out", folder / "account.key", "2048")
    await make_key.wait()
    servers = [start(tools, folder, command) for command in commands]
    try:
        url, certificate = f"https://127.0.0.1:{port}", folder / "certs/apiserver.crt"
        async with asyncio.timeout(120):
            await until(lambda: is_listening(port))
        async with aiohttp.ClientSession(
            url,
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=certificate), limit=0),
            headers={"Authorization": f"Bearer {token}"},
            timeout=aiohttp.ClientTimeout(),
            raise_for_status=True,
        ) as http:
            async with asyncio.timeout(120):
                await until(lambda: is_ready(http))
            yield Cluster(http, folder, url, token)
    finally:
        for server in servers:
            server.kill()
            server.wait()


def start(tools: Path, folder: Path, command: str) -> subprocess.Popen[bytes]:
    program, *flags = command.split()
    with (folder / f"{program}.log").open("wb") as log:
        return subprocess.Popen([tools / program, *flags], cwd=folder, stdout=log, stderr=log)


async def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def is_ready(http: aiohttp.ClientSession) -> bool:
    with suppress(aiohttp.ClientError):
        async with http.get("/readyz"):
            return True
    return False
