"""LaTeX as MathML, which browsers draw without a script or a download."""

import re

from latex2mathml.converter import convert

MINUS = "<mo>&#x02212;</mo>"
OPENERS = r"(?:&#x00028;|\[|&#x0002C;|&#x0003D;|&#x02248;|&#x0003C;|&#x0003E;)"
SPACE = "(?:<mspace[^>]*>|<mtext>&#x000A0;</mtext>)"
# What TeX spaces by itself, and the converter leaves to a browser that does not.
SPACING = {
    rf"({OPENERS}</mo>{SPACE}?){MINUS}": r'\1<mo form="prefix">&#x02212;</mo>',
    "<mo>([a-z]{2,})</mo>": r"<mi>\1</mi>",
    r"(?<!<msu[bp]>)<mi>([a-z]{2,})</mi>(?=<mi|<mn|<msub)": r"<mi>\1&#x02009;</mi>",
    "<mi>;</mi>": "<mo>;</mo>",
    "<mo>&#x0002F;</mo>": '<mo lspace="0" rspace="0">&#x0002F;</mo>',
}


def mathml(latex: str, display: str) -> str:
    """Raises ValueError for a formula that would be drawn wrongly."""
    braces = re.sub(r"\\.|[^{}]", "", latex)
    if braces.count("{") != braces.count("}"):
        raise ValueError("the formula's braces do not match")
    # The converter knows this layout only by its other name.
    latex = latex.strip().replace("{aligned}", "{align*}")
    # Outside a group, a matrix's brackets grow to the height of the whole line.
    latex = re.sub(r"\\begin\{.matrix\}.*?\\end\{.matrix\}", r"{\g<0>}", latex, flags=re.DOTALL)
    try:
        markup: str = convert(latex, display=display)
    except Exception as error:  # The converter's errors have no common base.
        raise ValueError(f"the formula cannot be read ({type(error).__name__})") from error
    if unknown := re.search(r"<mi[^>]*>(\\[A-Za-z]+|&(?=<))", markup):
        raise ValueError(f"{unknown[1]} is not supported in this formula")
    # It leaves text unescaped, and a browser would take the token <s> for a tag.
    markup = re.sub(r"(<mtext[^>]*>)(.*?)(?=</mtext>)", _escape_text, markup)
    for pattern, replacement in SPACING.items():
        markup = re.sub(pattern, replacement, markup)
    return markup


def _escape_text(match: re.Match[str]) -> str:
    return match[1] + re.sub("&(?!#)", "&amp;", match[2]).replace("<", "&lt;")
