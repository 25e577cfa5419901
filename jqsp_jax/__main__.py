"""`python -m jqsp_jax`, which is the `jqsp` command."""

import os.path
import sys

# Python puts the working folder first, where any file could pose as a library. Only a clone needs it there.
if not sys.flags.safe_path and sys.path[0] != os.path.dirname(os.path.dirname(__file__)):  # noqa: PTH120
    del sys.path[0]

from jqsp_jax.cli.start import start

start()
