"""A bar chart of ratios, as SVG."""

from html import escape

LEFT, FULL, ROW = 170, 420, 24
COLOURS = ["#9aa0a6", "#6ba3d6", "#1f5fa8"]


def chart(title: str, groups: dict[str, dict[str, float]]) -> str:
    widest = max(ratio for bars in groups.values() for ratio in bars.values())
    parts, y = [f'<text x="12" y="26" font-size="16">{escape(title)}</text>'], 34
    for group, bars in groups.items():
        y += ROW
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{escape(group)}</text>')
        for (name, ratio), colour in zip(bars.items(), COLOURS, strict=True):
            y += ROW
            width = round(FULL * ratio / widest)
            parts += [
                f'<text x="24" y="{y}">{escape(name)}</text>',
                f'<rect x="{LEFT}" y="{y - 14}" width="{width}" height="18" fill="{colour}"/>',
                f'<text x="{LEFT + width + 6}" y="{y}">{ratio:.0%}</text>',
            ]
        y += 6
    size = f'width="{LEFT + FULL + 60}" height="{y + 10}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
            f'<rect {size} fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
