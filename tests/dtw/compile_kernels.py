"""Compile what the back end would launch, for the architectures named on the command line.

Run as a script, because a process has either Triton's compiler or its interpreter.
"""

import re
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from prosar_dtw import gpu


def compile_instead_of_launching(kernel, architecture):
    def run(*arguments, grid, warmup, enable_fp_fusion, num_warps=4, **keywords):
        values = dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
        constants = {k: v for k, v in values.items() if k.isupper() or v is None}
        types = {k: "constexpr" if k in constants else mangle_type(v) for k, v in values.items()}
        source = ASTSource(kernel, types, constants)
        target = GPUTarget("cuda", architecture, 32)
        options = {"num_warps": num_warps, "enable_fp_fusion": enable_fp_fusion}
        compiled = triton.compile(source, target, options)
        assert compiled.asm["cubin"]
        target_line = re.search(r"\.target sm_(\d+)", compiled.asm["ptx"])
        sys.stdout.write(f"{kernel.__name__}:{target_line[1]}\n")

    kernel.run = run


for architecture, dtype in zip(sys.argv[1:], (torch.float64, torch.float32), strict=True):
    for name in ("survey", "strips", "lanes"):
        compile_instead_of_launching(getattr(gpu.kernels, name), int(architecture))
    few, many = torch.empty(2, 100, 3, dtype=dtype), torch.empty(256, 20, 1, dtype=dtype)
    gpu.paths(few, few, 5, torch.arange(2))
    gpu.distances(many[:64], many[:64], 5)
    gpu.distances(many, many, 5)
