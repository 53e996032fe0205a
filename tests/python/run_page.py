"""Runs the Python blocks of a page of the manual, in order. Usage: run_page.py PAGE"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "manual"))
from pages import blocks

if __name__ == "__main__":
    script = Path("example.py")
    script.write_text("\n".join(blocks(Path(sys.argv[1]), "python")))
    assert "ingot.compile(" in script.read_text()
    exec(compile(script.read_text(), script, "exec"), {"__name__": "__main__"})
