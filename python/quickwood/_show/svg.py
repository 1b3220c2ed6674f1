"""Draws a scene as SVG, with no other library."""

import unicodedata
from html import escape

from . import colors
from .scene import Box, Curve, Scene, Text

FONT_PIXELS = 12
_FONTS = "Helvetica, Arial, 'Liberation Sans', sans-serif"
# The browser cannot be asked, so these follow DejaVu Sans, the widest font that it is likely to fall back on.
_WIDTHS = {
    **dict.fromkeys("abdeghnopquL0123456789$*{}", 0.64),
    **dict.fromkeys("cksvxyz_?", 0.56),
    **dict.fromkeys(" .,:;'|/\\·ijlIJ", 0.32),
    **dict.fromkeys('()[]-!"frt', 0.41),
    **dict.fromkeys("<>=≤+#wM", 0.85),
    **dict.fromkeys("mW%@…", 1.0),
}


def measure(text: str, is_bold: bool) -> float:
    """About how wide a browser draws some text, in units of the font size."""
    return sum(map(_character_width, text)) * (1.14 if is_bold else 1.0)


def _character_width(character: str) -> float:
    if character in _WIDTHS:
        return _WIDTHS[character]
    is_full_width = unicodedata.east_asian_width(character) in "WF"
    return 1.2 if is_full_width else 0.76


def to_svg(scene: Scene, title: str) -> str:
    """An `<svg>` element. Text outside the boxes takes the colour of the page's own, light or dark."""
    size = f"{_pixels(scene.width)} {_pixels(scene.height)}"
    return "".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size}" width="{_pixels(scene.width)}" ',
            # It shrinks with the page for as long as it stays readable, and then scrolls.
            f'style="max-width:max(100%,{_pixels(0.75 * scene.width)}px);height:auto" role="img" ',
            f'aria-label="{escape(title)}" font-family="{_FONTS}" text-anchor="middle" fill="currentColor" ',
            # These classes keep MathJax from reading dollar signs in names as mathematics.
            'class="tex2jax_ignore mathjax_ignore">',
            *map(_curve, scene.curves),
            *map(_box, scene.boxes),
            *map(_text, scene.texts),
            "</svg>",
        ]
    )


def _pixels(length: float) -> str:
    return f"{length * FONT_PIXELS:.1f}".removesuffix(".0")


def _curve(curve: Curve) -> str:
    path = "M{} L{} C{} {} {} L{}".format(*(f"{_pixels(x)},{_pixels(y)}" for x, y in curve.points))
    return f'<path d="{path}" fill="none" stroke="{colors.LINE}" stroke-width="{_pixels(curve.width)}"/>'


def _box(box: Box) -> str:
    shape = 'x="{}" y="{}" width="{}" height="{}"'.format(*map(_pixels, box[:4]))
    border = f' stroke="{box.border}"' if box.border else ""
    if box.is_dashed:
        border += ' stroke-dasharray="4 3"'
    tip = f"<title>{escape(box.tip)}</title>" if box.tip else ""
    return f'<rect {shape} rx="{_pixels(box.radius)}" fill="{box.fill}"{border}>{tip}</rect>'


def _text(text: Text) -> str:
    # Text in a box lets the pointer through, to the box's tip.
    look = f' fill="{text.color}" pointer-events="none"' if text.color else ""
    if text.is_bold:
        look += ' font-weight="bold"'
    place = f'x="{_pixels(text.x)}" y="{_pixels(text.y)}" font-size="{_pixels(text.size)}"'
    return f"<text {place}{look}>{escape(text.text)}</text>"
