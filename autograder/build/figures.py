"""A handout's figures, as files and as data URIs."""

import base64
from functools import cache
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from autograder.build.handout import Handout

MEDIA_TYPES = {
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
}
FONTS = ("DejaVuSans", "DejaVuSansMono", "DejaVuSerif")


def read_figures(handout: Handout) -> dict[str, bytes]:
    """The figures that the handout shows, by their path beside it."""
    figures = {}
    for token in handout.inline_tokens():
        if token.type != "image":
            continue
        name = unquote(str(token.attrs["src"]))
        path = PurePosixPath(name)
        if path.parts[:1] != ("figures",) or ".." in path.parts or path.suffix not in MEDIA_TYPES:
            kinds = ", ".join(MEDIA_TYPES)
            raise handout.error(name, f"a figure is a file in figures/ ({kinds}), not {name}")
        try:
            figures[name] = (handout.path.parent / name).read_bytes()
        except OSError as error:
            raise handout.error(name, f"cannot read {name}: {error.strerror}") from error
    return figures


def data_uri(name: str, content: bytes) -> str:
    media_type = MEDIA_TYPES[PurePosixPath(name).suffix]
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def notebook_uri(handout: Handout, name: str, content: bytes) -> str:
    """Colab shows neither SVG nor a cell's attachments, so a drawing goes in as a PNG."""
    if not name.endswith(".svg"):
        return data_uri(name, content)
    try:
        return data_uri("figure.png", _rasterise(content.decode("utf-8-sig")))
    except ValueError as error:
        raise handout.error(name, f"{name} cannot be drawn: {error}") from error


@cache
def _rasterise(svg: str) -> bytes:
    import matplotlib
    import resvg_py

    # With matplotlib's fonts in place of the machine's, every machine draws the same bytes.
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    styles = ("", "-Bold", "-Oblique", "-BoldOblique", "-Italic", "-BoldItalic")
    fonts = [str(path) for font in FONTS for s in styles for path in folder.glob(f"{font}{s}.ttf")]
    return resvg_py.svg_to_bytes(
        svg,
        background="white",
        dpi=96,
        skip_system_fonts=True,
        font_files=fonts,
        font_family="DejaVu Sans",
        sans_serif_family="DejaVu Sans",
        serif_family="DejaVu Serif",
        monospace_family="DejaVu Sans Mono",
    )
