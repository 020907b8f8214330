"""Generate docs/images/speed.svg from the table of standard workloads in docs/benchmarks.md."""

import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"
LEFT_MARGIN = 110
ROW_HEIGHT = 24
PIXELS_PER_UNIT = 36


def main() -> None:
    table = (DOCS_DIRECTORY / "benchmarks.md").read_text().split("## Other shapes")[0]
    speedups = re.findall(r"^\| `([\w-]+)` \|.*\*\*([\d.]+)x\*\*", table, re.MULTILINE)
    size = f'width="660" height="{36 + ROW_HEIGHT * len(speedups)}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        f'<rect {size} fill="white"/>',
        f'<text x="{LEFT_MARGIN}" y="18" font-weight="bold">Times as fast as the fastest peer</text>',
    ]
    for index, (name, speedup) in enumerate(speedups):
        top = 30 + ROW_HEIGHT * index
        width = round(float(speedup) * PIXELS_PER_UNIT)
        lines += [
            f'<text x="{LEFT_MARGIN - 8}" y="{top + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT_MARGIN}" y="{top}" width="{width}" height="18" fill="#2b6cb0"/>',
            f'<text x="{LEFT_MARGIN + width + 6}" y="{top + 14}">{speedup}x</text>',
        ]
    lines.append("</svg>\n")
    (DOCS_DIRECTORY / "images/speed.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
