"""`corneafed console`: the page from which a hospital or a coordinator does everything."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from corneafed.cli.options import STATE_VARIABLE
from corneafed.cli.terminal import console


def open_page(
    state: Annotated[
        Path, Option(metavar="DIR", envvar=STATE_VARIABLE, help="A state folder, or a new one.")
    ],
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page, now and when a job arrives.")] = True,
) -> None:
    """Take part or coordinate from a page on this machine, with no other command."""
    import webbrowser

    from corneafed.console.app import open_console, running_console

    def show(url: str) -> None:
        if browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    if url := running_console(state):
        console.print(f"The console is open already. The page is at {url}")
        if browser:
            webbrowser.open(url)
        return
    with open_console(state, port=port, call_for_person=show) as web, suppress(KeyboardInterrupt):
        console.print(
            f"The page is at {web.url}\nCtrl+C closes the console. The connection and any job go "
            "on, until they are stopped in the page."
        )
        show(web.url)
        web.serve_forever()
