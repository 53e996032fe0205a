"""Every link between the manual's pages must reach its file and its heading."""

import re
import sys

from pages import PAGES


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page}: {link}"


if __name__ == "__main__":
    sys.exit("\n".join(link for page in PAGES for link in broken_links(page)) or None)
