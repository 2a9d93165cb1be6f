"""A federation on loopback, made and driven by the `corneafed` command alone."""

import io
import os
import re
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from corneafed.cli.main import main
from corneafed.client.state import SiteState
from corneafed.flower import credentials
from corneafed.flower.endpoint import LOOPBACK
from tests.deployment.proxy import Proxy, server_tls
from tests.processes import children_of, until

REPOSITORY = Path(__file__).parents[2]


def command(*arguments, status=0):
    """Run a short command in this process, check its exit status, and return its output."""
    printed = io.StringIO()
    with (
        patch("sys.argv", ["corneafed", *map(str, arguments)]),
        redirect_stdout(printed),
        redirect_stderr(printed),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    assert stop.value.code == status, printed.getvalue()
    return printed.getvalue()


def fingerprint_in(text):
    return re.findall(r"(?:[0-9a-f]{4}-){4}[0-9a-f]{4}", text)[-1]


def code_in(text):
    return re.findall(r"(?m)^\d{4}-\d{4}$", text)[-1]


def free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


class Running:
    """A long-running command, in a process of its own."""

    def __init__(self, *arguments, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        self.output = ""
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "corneafed", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=inherited | {"PYTHONPATH": str(REPOSITORY), "PYTHONUTF8": "1"} | variables,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.output += line

    @property
    def ended(self):
        return not self._reader.is_alive()

    def says(self, text, *, times=1):
        """Wait until the command has printed `text` this many times."""
        until(lambda: self.output.count(text) >= times or self.ended)
        assert self.output.count(text) >= times, self.output

    def finish(self, status=0, *, seconds=600):
        until(lambda: self.ended, seconds=seconds)
        assert self.process.wait() == status, self.output
        return self.output

    def kill(self):
        self.process.kill()
        self.process.wait()


class Site:
    def __init__(self, federation, name, site_file):
        self.name, self.file = name, site_file
        self.home = federation.folder / name
        self.state, self.request = self.home / "state", self.home / "request.json"
        self.proxy, self.options, self.client = Proxy(federation.port), [], None

    def do(self, verb, *arguments, status=0):
        return command("client", verb, *arguments, "--state", self.state, status=status)

    def start(self):
        """Start the client with no weights or cache, and a proxy that reaches only the server."""
        arguments = ["start", self.file, "--state", self.state, "--threads", 1, *self.options]
        variables = {"CORNEAFED_CACHE": "", "HOME": str(self.home / "home")}
        self.client = Running("client", *arguments, https_proxy=self.proxy.url, **variables)

    def confirm(self, fingerprint):
        until(lambda: fingerprint in self.do("approve"))
        assert "Confirmed." in self.do("approve", fingerprint)

    def approve_job(self):
        (job,) = until(lambda: re.findall(r"add ([0-9a-f]{12}) to", self.do("approve")))
        self.do("approve", job)

    def messages_sent(self):
        return (self.state / "audit.jsonl").read_bytes().count(b"\n")


class Federation:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.state = folder / "server"
        self.sites, self.roster, self.server, self._jobs = [], None, None, []
        self.do("init", f"{LOOPBACK}:{self.port}")

    def do(self, verb, *arguments, status=0):
        return command("server", verb, *arguments, "--state", self.state, status=status)

    def start(self):
        self.server = Running("server", "start", "--state", self.state)
        self.server.says("Listening")

    def invite(self, site_file):
        site = Site(self, yaml.safe_load(site_file.read_text())["name"], site_file)
        invitation = site.home / "invitation.json"
        fingerprint = fingerprint_in(self.do("invite", site.name, "--out", invitation))
        joined = site.do("join", invitation, "--fingerprint", fingerprint, "--out", site.request)
        site.fingerprint = fingerprint_in(joined)
        self.sites.append(site)
        return site

    def invite_online(self, site_file):
        """Have a site send its request over the link, and keep the code that it shows."""
        site = Site(self, yaml.safe_load(site_file.read_text())["name"], site_file)
        site.invitation = site.home / "invitation.json"
        self.do("invite", site.name, "--out", site.invitation)
        site.code = code_in(site.do("join", site.invitation))
        self.sites.append(site)
        return site

    def job_process(self):
        return until(lambda: children_of(self.server.process.pid))[0]

    def admit(self, site):
        self.roster = fingerprint_in(
            self.do("admit", site.request, "--fingerprint", site.fingerprint)
        )

    def inspect_tls_of(self, site):
        authority = credentials.new_authority(timedelta(days=1))
        (site.home / "proxy.pem").write_bytes(authority.certificate)
        onward = ssl.create_default_context(cafile=site.state / "authority.pem")
        site.proxy.close()
        site.proxy = Proxy(self.port, inspects=(server_tls(authority, site.home / "tls"), onward))
        site.options = ["--proxy-ca", site.home / "proxy.pem"]

    def open(self):
        """Start everything, and wait until every site is online and has confirmed the roster."""
        self.start()
        for site in self.sites:
            self.admit(site)
            site.start()
        for site in self.sites:
            site.confirm(self.roster)

    def approve(self, running):
        """Approve the job wherever it waits. A changed job needs a person under any policy."""

        def begun():
            for site in self.sites:
                if SiteState(site.state).approvals.waiting():
                    site.approve_job()
            return running.ended or re.search(
                "(?m)^(Training|Evaluating|Describing) ", running.output
            )

        until(begun)

    def run(self, job, out):
        return self._job("run", job, "--out", out)

    def resume(self, out):
        return self._job("resume", out)

    def _job(self, *arguments):
        self._jobs.append(Running("server", *arguments, "--state", self.state, OMP_NUM_THREADS="1"))
        return self._jobs[-1]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for each in filter(None, [*self._jobs, self.server, *(s.client for s in self.sites)]):
            each.kill()
        for site in self.sites:
            site.proxy.close()
