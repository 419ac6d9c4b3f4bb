"""A third of a short program's time goes to collecting garbage while torch loads and unloads."""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
