"""A hospital's HTTPS proxy on loopback, whose connections a test can interrupt."""

import asyncio
import ssl
import threading
from contextlib import suppress
from datetime import timedelta

from corneafed.flower import credentials
from corneafed.flower.endpoint import LOOPBACK


def server_tls(authority, file, *, host=LOOPBACK, lifetime=timedelta(days=1)):
    identity = credentials.new_server_identity(authority, host, lifetime)
    file.write_bytes(identity.certificate + identity.key)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(file)
    return tls


class Proxy:
    """Tunnels to `port` on loopback and nowhere else.

    With `inspects`, a pair of TLS contexts for the site's side and the server's, it decrypts the
    traffic.
    """

    def __init__(self, port, *, inspects=None):
        self.carried = 0  # bytes
        self.drops = lambda: False  # asked for each block; True resets that connection
        self._target, self._inspects = port, inspects
        self._loop = asyncio.new_event_loop()
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, LOOPBACK, 0))
        self.url = f"http://{LOOPBACK}:{self._server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def cut(self):
        """Stall all traffic without closing any connection. It is delivered after `mend`."""
        self._loop.call_soon_threadsafe(self._flowing.clear)

    def mend(self):
        self._loop.call_soon_threadsafe(self._flowing.set)

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)

    async def _serve(self, site_in, site_out):
        with suppress(OSError, asyncio.IncompleteReadError):
            request = await site_in.readuntil(b"\r\n\r\n")
            await self._flowing.wait()
            if request.split()[1] == f"{LOOPBACK}:{self._target}".encode():
                await self._tunnel(site_in, site_out)
            else:
                site_out.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
        site_out.close()

    async def _tunnel(self, site_in, site_out):
        inward, onward = self._inspects or (None, None)
        server_in, server_out = await asyncio.open_connection(LOOPBACK, self._target, ssl=onward)
        try:
            site_out.write(b"HTTP/1.1 200 OK\r\n\r\n")
            if inward:
                await site_out.start_tls(inward)
            await asyncio.gather(self._carry(site_in, server_out), self._carry(server_in, site_out))
        finally:
            server_out.close()

    async def _carry(self, source, sink):
        with suppress(OSError):
            while (block := await source.read(1 << 20)) and not self.drops():
                await self._flowing.wait()
                self.carried += len(block)
                sink.write(block)
                await sink.drain()
        sink.close()
