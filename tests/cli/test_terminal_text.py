"""Nothing that a file or another site wrote can command the terminal."""

import logging

from rich.table import Table

from corneafed.cli.terminal import console
from corneafed.common.terminal_text import HarmlessFormatter

NAME = "Site\x1b[2J\x1b]0;title\x07\x9b31m\r\u202e é"
COMMANDS = set("\x1b\x07\x9b\r\u202e")


def test_the_console_prints_no_code_from_text_a_table_or_an_error():
    table = Table(box=None)
    table.add_row(NAME)
    with console.capture() as captured:
        for each in (NAME, table, ValueError(NAME)):
            console.print(each)
        console.out(NAME)
    assert COMMANDS.isdisjoint(captured.get())
    assert captured.get().count("Site") == 4


def test_a_log_line_holds_no_code():
    line = HarmlessFormatter().format(logging.makeLogRecord({"msg": "%s", "args": (NAME,)}))
    assert COMMANDS.isdisjoint(line)
    assert line.startswith("Site")
