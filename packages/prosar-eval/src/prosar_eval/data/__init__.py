"""Files, tables, arrays and named benchmarks, all read into one `Dataset`.

`prosar_models` uses `absurd`, `blocks`, `coercion`, `files` and `scaling`, which need only NumPy.
"""

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
