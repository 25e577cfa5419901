"""Predict, explain and select by web-service quality, from sparse measurements.

`__init__.pyi` lists what is public, for editors and type checkers as well. Each name is imported on first
use, so that `jqsp --help` and the parts that need no JAX start at once. `docs/architecture.md` is the map
of the packages.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
