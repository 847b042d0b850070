"""Making the command's own process start and end quickly. On a small file, imports are its time."""

import atexit
import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def prepare_process() -> None:
    # Imports make a million objects and no garbage, and the collector would search them repeatedly.
    gc.set_threshold(20_000, 100)
    atexit.register(_skip_last_collection)
    defer("scipy.stats")  # scikit-learn's base classes import it, and few commands call it
    defer("prosar_dtw.cpu")  # numba


def _skip_last_collection() -> None:
    if sys.modules.keys().isdisjoint(("triton", "onnx")):  # these report what is not freed as leaks
        gc.freeze()


def defer(name: str) -> None:
    """Put off a module's import until something in it is used."""

    def use(attribute: str) -> Any:
        if attribute.startswith("__") and attribute not in ("__path__", "__all__"):
            raise AttributeError(attribute)  # tools that list the modules ask for these
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(import_module(name), attribute)

    stand_in = ModuleType(name)
    vars(stand_in)["__getattr__"] = use
    sys.modules.setdefault(name, stand_in)
