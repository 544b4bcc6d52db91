"""The entry point. Every spawned worker re-imports this module, so `main` defers the heavy imports."""

import io
import os
import sys

from pgviz.utils import terminal


def main() -> None:
    os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"
    # The matrices are small, so extra BLAS threads would only compete with the window for cores.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe's encoding may lack θ
        sys.stdout.reconfigure(errors="replace")
    try:
        from pgviz.cli.commands import run_command_line

        sys.exit(run_command_line(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        terminal.flush_streams()


if __name__ == "__main__":
    main()
