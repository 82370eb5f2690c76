"""Exploration algorithms for finite-horizon tabular MDPs, and experiments that rank them by true regret.

Names are imported on first use, so that the command starts without loading Numba, pandas or Matplotlib.
"""

import lazy_loader

import tabular_envs  # noqa: F401 (registers the environments)

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if not name.startswith("SB3")]  # a star import must work without the sb3 extra
