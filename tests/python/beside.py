"""Imports the packages in the order given, and has each compile. Usage: beside.py PACKAGE..."""

import importlib
import re
import sys
from pathlib import Path

packages = {name: importlib.import_module(name) for name in sys.argv[1:]}
ingot, jax, torch = packages["ingot"], packages["jax"], packages["torch"]


class Line(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).square().sum()


for width in (2, 3):
    module, x = Line(width, 1), torch.ones(4, width)
    trainer = ingot.compile(module, x, optimizer=ingot.SGD(0.0))
    assert abs(trainer.step(jax.numpy.ones((4, width))).loss - module(x).item()) < 1e-5
    gradient = jax.jit(jax.grad(lambda x: (x * x).sum()))(jax.numpy.ones(width))
    assert gradient.tolist() == [2.0] * width

maps = Path("/proc/self/maps").read_text()
compilers = set(re.findall(r"/.*/lib(?:LLVM|MLIR)[-.].*", maps))
own = {path for path in compilers if path.startswith(str(Path(ingot.__file__).parent))}
assert len(own) == 2, compilers
assert not any(path.startswith("/usr/lib") for path in compilers), compilers
