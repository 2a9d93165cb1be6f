"""How a site describes one export in its site file."""

from pathlib import Path

from core.spec import Spec


class ExportSettings(Spec):
    """A task with device settings of its own subclasses this."""

    export: Path
    columns: dict[str, str] = {}  # our column name: the site's
    words: dict[str, dict[str, str]] = {}  # per target, the site's word: the job's class
