"""Starts the programs under test and reads what they use."""

import asyncio
import ctypes
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import aiohttp

from cluster import Cluster, Json, free_port, until

HERE = Path(__file__).parent.resolve()
TOKEN = "token-of-the-benchmark"
Figures = dict[str, float]


@dataclass
class Bench:
    cluster: Cluster
    binary: Path
    # The operator in the folder `compiled`.
    compiled: Path
    # Another build, which takes the place of kopf.
    baseline: Path | None
    # For everything but the API server.
    http: aiohttp.ClientSession


class Program:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process, self.log, self.started = process, log, time.perf_counter()

    def age(self) -> float:
        return time.perf_counter() - self.started

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise RuntimeError(f"the program has exited:\n{self.log.read_text()[-2000:]}")

    def usage(self) -> Figures:
        self.check_alive()
        return usage_of(self.process.pid)

    def children(self) -> Iterator[Figures]:
        for status in Path("/proc").glob("[0-9]*/status"):
            # Any process may end meanwhile.
            with suppress(OSError, KeyError):
                if f"PPid:\t{self.process.pid}\n" in status.read_text():
                    yield usage_of(int(status.parent.name))


def usage_of(pid: int) -> Figures:
    """CPU time since its start, and resident memory: now, at its peak, and without the binary's shared pages."""
    status, clock = Path(f"/proc/{pid}/status").read_text(), ctypes.c_int()
    # The CPU time in /proc counts in steps of 10 ms, which is a tenth of some workloads.
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    mib = {key: int(kib) / 1024 for key, kib in re.findall(r"(\w+):\s+(\d+) kB", status)}
    cpu = time.clock_gettime(clock.value)
    return {"cpu_s": cpu, "rss_mib": mib["VmRSS"], "peak_mib": mib["VmHWM"], "own_mib": mib["RssAnon"]}


@contextmanager
def launch(command: list[str], folder: Path, variables: dict[str, str]) -> Iterator[Program]:
    log = folder / "output.log"
    with log.open("wb") as output:
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **variables}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        yield Program(process, log)
    finally:
        process.kill()
        process.wait()


def operator(bench: Bench, command: list[str], namespace: str, hold: bool) -> AbstractContextManager[Program]:
    variables = {"KUBECONFIG": str(bench.cluster.kubeconfig()), "NAMESPACE": namespace, "HOLD": "1" if hold else ""}
    return launch(command, Path(mkdtemp(dir=bench.cluster.folder)), variables)


def kopf(bench: Bench, namespace: str, hold: bool) -> AbstractContextManager[Program]:
    command = [sys.executable, "-B", "-m", "kopf", "run", "--standalone", "--quiet", "-n", namespace]
    return operator(bench, [*command, str(HERE / "kopf_operator.py")], namespace, hold)


def compiled(bench: Bench, namespace: str, hold: bool) -> AbstractContextManager[Program]:
    return operator(bench, [str(bench.compiled)], namespace, hold)


class Kubechore:
    """A folder of chores, and the daemon that serves it with default settings."""

    def __init__(self, bench: Bench, namespace: str) -> None:
        self.bench, self.namespace, self.port = bench, namespace, free_port()
        self.folder = Path(mkdtemp(dir=bench.cluster.folder))
        self.program: Program | None = None
        (self.folder / "chores").mkdir()
        (self.folder / "token").write_text(TOKEN)

    def write(self, name: str, text: str) -> None:
        draft = self.folder / "draft"
        draft.write_text(text.replace("$NS", self.namespace))
        draft.rename(self.folder / "chores" / name)

    def chore(self, name: str, yaml: str, script: str) -> "Kubechore":
        self.write(f"{name}.rhai", script)
        self.write(f"{name}.yaml", yaml)
        return self

    def bundled(self, name: str, **params: str | int) -> "Kubechore":
        """The chore as shipped, but for these params."""
        yaml = (HERE.parent / "schedules" / f"{name}.yaml").read_text()
        for key, value in params.items():
            yaml = re.sub(rf"(?m)^  {key}:.*$", f"  {key}: {json.dumps(value)}", yaml, count=1)
        for library in (HERE.parent / "scripts").glob(f"{name}.*.rhai"):
            self.write(library.name, library.read_text())
        return self.chore(name, yaml, (HERE.parent / "scripts" / f"{name}.rhai").read_text())

    @contextmanager
    def serve(self, *flags: str, through: str | None = None) -> Iterator[Program]:
        command = [str(self.bench.binary), "serve", "-n", self.namespace, "--scripts=chores", "--schedules=chores"]
        command += [f"--listen=127.0.0.1:{self.port}", "--token-file=token", *flags]
        with launch(command, self.folder, {"KUBECONFIG": str(self.bench.cluster.kubeconfig(through))}) as self.program:
            yield self.program

    async def text(self, method: str, path: str) -> str:
        """Empty while the daemon doesn't listen."""
        url, headers = f"http://127.0.0.1:{self.port}{path}", {"Authorization": f"Bearer {TOKEN}"}
        with suppress(aiohttp.ClientConnectorError):
            async with self.bench.http.request(method, url, headers=headers) as response:
                return await response.text()
        if self.program:
            self.program.check_alive()
        return ""

    async def api(self, method: str, path: str) -> Json:
        await until(lambda: self.text("GET", "/healthz"))
        answer: Json = json.loads(await self.text(method, path))
        return answer

    async def runs(self, label: str = "") -> int:
        """How many runs have succeeded, of those whose series has this label. Any failure ends the benchmark."""
        lines = [line for line in (await self.text("GET", "/metrics")).splitlines() if "kubechore_runs_total{" in line]
        if any('status="failed"' in line and not line.endswith(" 0") for line in lines):
            raise RuntimeError(f"a run failed: {await self.text('GET', '/v1/runs?status=failed&limit=1')}")
        return sum(int(line.split()[-1]) for line in lines if 'status="succeeded"' in line and label in line)

    async def await_runs(self, count: int, label: str = "") -> None:
        while await self.runs(label) < count:
            await asyncio.sleep(0.2)


def percentiles(seconds: list[float]) -> Figures:
    ordered = sorted(seconds)
    return {f"p{p}_ms": 1000 * ordered[-(-len(ordered) * p // 100) - 1] for p in (50, 99)}
