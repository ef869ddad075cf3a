"""Writes layout.ld from the functions that a working daemon calls. It needs valgrind and binutils."""

import asyncio
import re
import shlex
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

import stamp
from cluster import control_plane
from programs import HERE, Bench

OBJECTS = 400
# A module gets one pattern if that takes in at most this much code that isn't wanted, or this share of its code.
SPARE_BYTES, SPARE_SHARE = 4096, 0.5
LONGEST_PATTERN = 110
HEADER = """\
/* Puts the code that a daemon runs side by side: first what runs for each object, then the rest.
   Written by `benches/run --layout`. docs/performance.md says why. */
"""


@dataclass
class Module:
    """The code whose section names start alike."""

    size: int = 0
    wanted: int = 0
    parts: dict[str, "Module"] = field(default_factory=dict)

    def add(self, path: list[str], size: int, is_wanted: bool) -> None:
        self.size += size
        self.wanted += size * is_wanted
        if path:
            self.parts.setdefault(path[0], Module()).add(path[1:], size, is_wanted)

    def patterns(self, start: str = "") -> list[str]:
        if not self.wanted:
            return []
        if not self.parts or self.size - self.wanted <= max(SPARE_BYTES, SPARE_SHARE * self.size):
            return [start[:LONGEST_PATTERN] + "*"]
        return [pattern for name, part in sorted(self.parts.items()) for pattern in part.patterns(start + name)]


def path_of(section: str) -> list[str]:
    """The parts of a mangled name, without the hashes that change from one build to the next."""
    start, mark, rest = section.partition("_ZN")
    if not mark:
        return [re.sub(r"Cs[0-9A-Za-z]{9,12}_", "Cs*_", re.sub(r"(\.llvm)?\.\d+$", "", section))]
    path = [start + mark]
    # Each type has its own `drop_in_place`, with a long name and little code.
    if rest.startswith("4core3ptr"):
        return [*path, "4core", "3ptr"]
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        path.append(rest[:end])
        rest = rest[end:]
    return [*path[:-1], "17h"]


def count_calls(profile: str) -> Counter[str]:
    """Callgrind gives each function's name once, and a number for it from then on."""
    names = dict(re.findall(r"(?m)^c?fn=(\(\d+\)) ([^'\n]+)", profile))
    calls = Counter(dict.fromkeys(names.values(), 1))
    for number, count in re.findall(r"(?m)^cfn=(\(\d+\)).*\ncalls=(\d+)", profile):
        calls[names[number]] += int(count)
    return calls


def script(link_map: str, symbols: str, calls: Counter[str]) -> str:
    calls_at = Counter[int]()
    for address, name in re.findall(r"(?m)^(\w+) [tT] (\S+)$", symbols):
        calls_at[int(address, 16)] += calls[name]
    sections = re.findall(r"(?m)^ +(\w+) +\w+ +(\w+) +\d+ +\S+:\((\.text\.\S+)\)$", link_map)
    if not sections:
        raise SystemExit("the link map is not lld's: run this on x86-64 Linux, with Rust's default linker")
    patterns: list[str] = []
    for least_calls in (OBJECTS // 2, 1):
        code = Module()
        for address, size, section in sections:
            code.add(path_of(section), int(size, 16), calls_at[int(address, 16)] >= least_calls)
        for pattern in code.patterns():
            if not pattern.startswith(tuple(earlier[:-1] for earlier in patterns)):
                patterns.append(pattern)
    lines = "".join(f"*({pattern})\n" for pattern in patterns)
    return f"{HEADER}SECTIONS {{ .text.daemon : {{\n{lines}}} }} INSERT BEFORE .text;\n"


async def profile_daemon(tools: Path, binary: Path, folder: Path) -> str:
    profile, launcher = folder / "callgrind.out", folder / "profiled"
    # Without fair turns, the workers keep the Lease from being renewed.
    command = ["valgrind", "--tool=callgrind", "--fair-sched=yes", "--demangle=no"]
    command += [f"--callgrind-out-file={profile}", str(binary)]
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    launcher.chmod(0o755)
    async with control_plane(tools, folder) as cluster, aiohttp.ClientSession() as http:
        namespace = await stamp.fill(cluster, OBJECTS)
        daemon = stamp.stamper(Bench(cluster, launcher, http), namespace)
        with daemon.bundled("heartbeat", namespace=namespace, intervalSeconds=1).serve("--leader-elect") as program:
            await daemon.await_runs(OBJECTS, 'chore="stamp"')
            await daemon.await_runs(10, 'chore="heartbeat"')
            await daemon.text("GET", "/healthz")
            await daemon.text("GET", "/readyz")
            program.process.terminate()
            await asyncio.to_thread(program.process.wait)
    return profile.read_text()


def write(tools: Path, binary: Path) -> None:
    """`binary` has its symbols, and its link map lies beside it."""
    with TemporaryDirectory(prefix="kubechore-layout-") as folder:
        calls = count_calls(asyncio.run(profile_daemon(tools, binary, Path(folder))))
    symbols = subprocess.run(["nm", binary], capture_output=True, text=True, check=True).stdout
    (HERE.parent / "layout.ld").write_text(script(binary.with_suffix(".map").read_text(), symbols, calls))
