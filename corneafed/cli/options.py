"""What the commands' options share, and a group that refuses what click would silently drop."""

from collections import Counter

import click
import typer.core

from corneafed.common.errors import InputError

STATE_VARIABLE = "CORNEAFED_STATE"

# With rich installed, typer escapes "[required]" for it even when help is plain text.
typer.core.HAS_RICH = False


class StrictGroup(typer.core.TyperGroup):
    """A group whose commands refuse a second value for an option that takes one."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not isinstance(command, click.Group):
            parser = command.make_parser(click.Context(command, resilient_parsing=True))
            *_, given = parser.parse_args(list(rest))
            for option, count in Counter(given).items():
                takes_one = isinstance(option, click.Option) and not option.is_flag
                if count > 1 and takes_one and not option.multiple:
                    raise InputError(f"{option.opts[0]} is given {count} times. Give it once.")
        return name, command, rest
