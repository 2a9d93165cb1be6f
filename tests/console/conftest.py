"""Consoles in this process. They start no client or server, and do slow work at once."""

import threading
from contextlib import ExitStack

import httpx
import pytest

from corneafed.console.app import local_server
from corneafed.console.background import Background, run_work
from corneafed.console.folder import ConsoleFolder
from corneafed.console.routing import Dispatcher
from corneafed.console.service import Service


class _AtOnce(Background):
    def status(self, *arguments):
        super().status(*arguments)
        return super().status(*arguments)

    def _spawn(self, name, request):
        run_work(self.folder / name, *request)


class Caller(httpx.Client):
    def page(self, name, **query):
        reply = self.get(name, params=query)
        assert reply.status_code == 200, reply.text
        return reply.text

    def do(self, action, page, files=None, /, **values):
        """Submit a form, and return the page that follows."""
        reply = self.post(page, data={"do": action, **values}, files=files)
        assert reply.status_code == 200, reply.text
        return reply.text


@pytest.fixture
def console():
    """A function from a state folder to a client of its console."""
    with ExitStack() as stack:

        def start(state):
            folder = ConsoleFolder.create(state)
            background = _AtOnce(folder.scratch)
            stack.callback(background.end_all)
            web = stack.enter_context(local_server(Dispatcher(folder, Service(folder), background)))
            threading.Thread(target=web.serve_forever).start()
            caller = Caller(base_url=web.url, follow_redirects=True, trust_env=False, verify=False)
            caller.folder, caller.background = folder, background
            return stack.enter_context(caller)

        yield start
