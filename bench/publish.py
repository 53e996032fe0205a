"""Rewrites the tables of docs/performance.md and the chart docs/speed.svg from a run's results."""

import argparse
import sys
from pathlib import Path

from chart import to_svg
from locations import RESULTS, ROOT
from process import BenchError
from report import measurements
from results import Results

START, END = "<!-- bench/publish.py writes from here -->\n", "<!-- to here -->\n"


def publish(results: Results) -> None:
    page = ROOT / "docs" / "performance.md"
    before, _, rest = page.read_text().partition(START)
    _, found, after = rest.partition(END)
    if not found:
        raise BenchError(f"{page} lacks the lines {START!r} and {END!r}")
    picture = "![Best against best, by workload](speed.svg)"
    page.write_text(f"{before}{START}\n{picture}\n\n{measurements(results)}\n{END}{after}")
    page.with_name("speed.svg").write_text(to_svg(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="?", default=RESULTS, help="default: %(default)s")
    try:
        publish(Results.load(parser.parse_args().json))
    except (BenchError, OSError) as error:
        sys.exit(f"bench/publish.py: {error}")


if __name__ == "__main__":
    main()
