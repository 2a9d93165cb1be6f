"""Flower's own deployment runtime on loopback: a SuperLink, a SuperNode per site, `flwr run`.

It runs without TLS or a database, which can only make it faster.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from corneafed.common.errors import CorneafedError

Config = Mapping[str, str | int | float]

_LOOPBACK = "127.0.0.1"
_PROGRAMS = Path(sys.executable).parent
_SETTINGS = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    # Every site may use every core. Idle threads sleep, so the largest site gets what is free.
    "OMP_WAIT_POLICY": "PASSIVE",
    "PATH": f"{_PROGRAMS}{os.pathsep}{os.environ['PATH']}",
    "no_proxy": ",".join(filter(None, [_LOOPBACK, os.environ.get("no_proxy")])),
}


def run_app(name: str, sites: Sequence[Config], config: Config, *, rounds: int) -> Iterator[Any]:
    """Run the app in the folder `name` beside this file, and yield its record of each round."""
    with tempfile.TemporaryDirectory(prefix="stock-") as temporary, ExitStack() as running:
        scratch = Path(temporary)
        processes: dict[Path, subprocess.Popen[bytes]] = {}
        # So that `kill` tidies up as Ctrl-C does.
        earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
        running.callback(signal.signal, signal.SIGTERM, earlier)

        def start(role: str, program: str, *arguments: str | Path) -> None:
            log = scratch / f"{role}.log"
            processes[log] = subprocess.Popen(
                [_PROGRAMS / program, *arguments],
                stdout=running.enter_context(log.open("wb")),
                stderr=subprocess.STDOUT,
                env=os.environ | _SETTINGS | {"FLWR_HOME": str(scratch / role)},
                process_group=0,
            )
            running.callback(_end_group, processes[log])

        def pause() -> None:
            for log, process in processes.items():
                if process.poll() is not None:
                    ending = log.read_text(errors="replace")[-3000:]
                    raise CorneafedError(f"Stock Flower stopped early. {log.name} ends:\n{ending}")
            time.sleep(0.2)

        port, *node_ports = _free_ports(1 + len(sites))
        address = f"{_LOOPBACK}:{port}"
        no_installs = "--disable-runtime-dependency-installation"
        start("superlink", "flower-superlink", *_listening(port), no_installs)
        while not _accepts(port):
            pause()
        for number, (site, node_port) in enumerate(zip(sites, node_ports, strict=True), start=1):
            settings = ["--superlink", address, "--node-config", _pairs({"site": number, **site})]
            start(f"site-{number}", "flower-supernode", *_listening(node_port), *settings)

        (scratch / "run").mkdir()
        (scratch / "run" / "config.toml").write_text(
            f'[superlink.local-bench]\naddress = "{address}"\ninsecure = true\n'
        )
        record = scratch / "record.jsonl"
        record.touch()
        common = {"num-server-rounds": rounds, "sites": len(sites), "record": str(record)}
        settings = ["--stream", "--run-config", _pairs({**common, **config})]
        start("run", "flwr", "run", Path(__file__).parent / name, "local-bench", *settings)
        for number in range(rounds):
            while len(lines := record.read_text().split("\n")[:-1]) <= number:
                pause()
            yield json.loads(lines[number])


def _listening(port: int) -> list[str]:
    return ["--insecure", "--host", _LOOPBACK, "--port", str(port)]


def _pairs(config: Config) -> str:
    return " ".join(f"{key}={json.dumps(value)}" for key, value in config.items())


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((_LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_LOOPBACK, port)) == 0


def _end_group(leader: subprocess.Popen[bytes]) -> None:
    """End a process and its children. A SuperLink stops its own; the rest are in the group."""
    leader.terminate()
    with suppress(subprocess.TimeoutExpired):
        leader.wait(15)
    with suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
