"""The stub has the names and the arguments that the extension module has."""

import ast
import unittest
from pathlib import Path

from nanobind.stubgen import StubGen

from ingot import _core


def outline(nodes):
    found = {}
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            found[node.name] = outline(node.body)
        elif isinstance(node, ast.FunctionDef) and node.name != "__repr__":
            found[node.name] = [argument.arg for argument in node.args.args]
        elif isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            found[node.target.id] = None
    return found


class Stub(unittest.TestCase):
    maxDiff = None

    def test_it_is_current(self):
        generator = StubGen(_core)
        generator.put(_core)
        stub = Path(_core.__file__).with_name("_core.pyi").read_text()
        self.assertEqual(outline(ast.parse(stub).body), outline(ast.parse(generator.get()).body))


if __name__ == "__main__":
    unittest.main()
