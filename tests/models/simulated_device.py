"""A second device for machines that have none: "mps", with its arithmetic done on the CPU.

Unlike meta or fake tensors, these have values, so that all of `fit` runs. A tensor is on the
device if its storage is marked. As on a real one, it cannot be mixed with CPU tensors, read by
NumPy or hold float64, and its random numbers come from a default generator of its own.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE, CPU = torch.device("mps"), torch.device("cpu")
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "expand_as", "view_as"}
_RANDOM = ("rand", "dropout", "uniform", "normal", "bernoulli")


def on_device(tensor):
    return getattr(tensor.untyped_storage(), "simulated", False)


def _mark(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, torch.Tensor):
            if tensor.dtype == torch.float64:
                raise TypeError("the device has no float64")
            tensor.untyped_storage().simulated = True
    return result


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._device = torch.device(device)

    @property
    def device(self):
        return self._device


class _Device(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.random_state = torch.Generator().get_state()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu"):
            return self._moved(args[0], *(args[1:] if name == "to" else [CPU]), **kwargs)
        if name == "numpy" and on_device(args[0]) and kwargs.get("force"):
            return args[0].detach().clone().numpy()
        if name in ("numpy", "__array__") and on_device(args[0]):
            raise TypeError("cannot convert a tensor on the device to NumPy")
        if name in ("_parse_to", "device") or name in _MAY_MIX:
            return function(*args, **kwargs)
        if kwargs.get("device") is None:
            there = _runs_on_device(name, args, kwargs)
        else:
            there = torch.device(kwargs["device"]).type == DEVICE.type
            kwargs["device"] = CPU
            if name == "as_tensor":
                return self._moved(function(*args, **kwargs), DEVICE if there else CPU)
        generator = kwargs.get("generator")
        if generator is not None and (generator.device != CPU) != there:
            raise RuntimeError(f"{name} got a generator of another device")
        if not there:
            return function(*args, **kwargs)
        if not any(word in name for word in _RANDOM):
            return _mark(function(*args, **kwargs))
        with torch.random.fork_rng([]):
            torch.set_rng_state(self.random_state)
            result = function(*args, **kwargs)
            self.random_state = torch.get_rng_state()
        return _mark(result)

    def _attribute(self, getter, tensor):
        simulated = {"device": DEVICE, "is_cpu": False, "is_mps": True}
        if not on_device(tensor):
            return getter(tensor)
        return simulated.get(getter.__self__.__name__, _mark(getter(tensor)))

    def _moved(self, tensor, *args, copy=False, **kwargs):
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], torch.Tensor):
            there = on_device(args[0])
        else:
            there = on_device(tensor) if device is None else device.type == DEVICE.type
        result = tensor.to(dtype or tensor.dtype, copy=copy or there != on_device(tensor))
        return _mark(result) if there else result


def _runs_on_device(name, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    if not any(map(on_device, tensors)):
        return False
    if name == "__setitem__" and not any(map(torch.is_tensor, tree_leaves(args[1]))):
        return on_device(args[0])  # assigning to a slice is a copy
    if name in ("__getitem__", "__setitem__") and on_device(args[0]):
        tensors = [args[0], *tree_leaves(args[2:])]  # indices may stay on the CPU
    if any(isinstance(t, torch.Tensor) and t.ndim and not on_device(t) for t in tensors):
        raise RuntimeError(f"{name} got tensors on two devices")
    return True


@contextmanager
def simulated_device():
    """Make "mps" available."""
    mode = _Device()

    def set_state(state, device=None):
        mode.random_state = state.clone()

    with (
        patch("torch.backends.mps.is_available", lambda: True),
        patch("torch.mps.get_rng_state", lambda device=None: mode.random_state.clone()),
        patch("torch.mps.set_rng_state", set_state),
        patch("torch.Generator", _Generator),
        mode,
    ):
        yield
