"""Run pgviz from a checkout. `python main.py` is equivalent to the `pgviz` command."""

import sys

if sys.version_info < (3, 15):  # noqa: UP036  otherwise the import below raises SyntaxError
    sys.exit("pgviz needs Python 3.15 or newer. Delete .venv and recreate it with that version.")

from pgviz.__main__ import main

if __name__ == "__main__":
    main()
