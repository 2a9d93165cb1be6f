"""Starts a child process's function, which ends with its parent even while it is importing.

python -m corneafed.common.launch MODULE:FUNCTION PATH...
"""

import pkgutil
import sys
from pathlib import Path

from corneafed.common.processes import end_with_parent, importing

if __name__ == "__main__":
    end_with_parent()
    with importing():
        function = pkgutil.resolve_name(sys.argv[1])
    function(*map(Path, sys.argv[2:]))
