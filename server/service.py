"""The process that sites connect to. It relays messages, and runs each job in a child."""

import ipaddress
import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable

from corneafed.common.activity import Step, read_activity
from corneafed.common.errors import CorneafedError
from corneafed.common.files import delete_file
from corneafed.common.folders import exclusive_lock, is_held
from corneafed.federation.enrolment import Address
from corneafed.flower.endpoint import LOOPBACK
from corneafed.flower.superlink import run_superlink
from corneafed.server.state import ServerState
from corneafed.server.supervisor import supervise

logger = logging.getLogger(__name__)

_RENEWAL_CHECK_SECONDS = 3600.0


def serve(state: ServerState, listen: Address | None, on_ready: Callable[[Address], None]) -> None:
    """Run the SuperLink until the process is told to end. `on_ready` gets the bound address."""
    with exclusive_lock(
        state.server_lock, otherwise=f"The server of {state.folder} is already running."
    ):
        delete_file(state.endpoint_file)
        where = listen or _default_listener(state.register().address)
        public = _bind(where)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        state.renew_certificate()
        tls.load_cert_chain(state.certificate_file)
        threading.Thread(target=_keep_renewing, args=(state, tls), daemon=True).start()
        threading.Thread(target=supervise, args=(state,), daemon=True).start()

        def steps() -> tuple[Step, ...]:
            return read_activity(state.activity_file) if is_held(state.job_lock) else ()

        on_ready(Address(host=where.host, port=public.getsockname()[1]))
        run_superlink(
            public,
            tls,
            state.endpoint_file,
            register=state.register,
            steps=steps,
            receive=state.receive,
        )


def _default_listener(public: Address) -> Address:
    """Choose every interface, unless the public address is on loopback."""
    try:
        address = ipaddress.ip_address(LOOPBACK if public.host == "localhost" else public.host)
    except ValueError:
        return Address(host="0.0.0.0", port=public.port)
    anywhere = "::" if address.version == 6 else "0.0.0.0"
    return Address(host=str(address) if address.is_loopback else anywhere, port=public.port)


def _bind(where: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in where.host else socket.AF_INET
    try:
        return socket.create_server((where.host, where.port), family=family)
    except OSError as error:
        advice = (
            "A port below 1024 needs a privilege, which the example systemd unit grants."
            if isinstance(error, PermissionError)
            else "--listen names another address or port."
        )
        raise CorneafedError(f"Cannot listen on {where}: {error.strerror}. {advice}") from error


def _keep_renewing(state: ServerState, tls: ssl.SSLContext) -> None:
    while True:
        time.sleep(_RENEWAL_CHECK_SECONDS)
        try:
            _renew(state, tls)
        except (CorneafedError, OSError) as error:
            logger.warning("The certificate could not be renewed: %s", error)


def _renew(state: ServerState, tls: ssl.SSLContext) -> None:
    if state.certificate_is_due():
        state.renew_certificate()
    tls.load_cert_chain(state.certificate_file)
