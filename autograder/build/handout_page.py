"""A handout as one HTML page that needs no network: MathML, and figures as data URIs."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from markdown_it.common.utils import escapeHtml
from markdown_it.token import Token

from autograder.build.figures import data_uri
from autograder.build.formulas import mathml
from autograder.build.handout import Handout, is_runnable, markdown_parser, render_template
from autograder.course.assignment import Assignment


def handout_page(assignment: Assignment, handout: Handout, figures: dict[str, bytes]) -> str:
    parser = markdown_parser()
    rules: dict[str, Any] = parser.renderer.rules  # type: ignore[attr-defined]
    plain_fence = rules["fence"]
    sections: list[tuple[str, str]] = []

    def math(tokens: Sequence[Token], index: int, *_: Any) -> str:
        token = tokens[index]
        if token.type == "math_inline":
            return _formula(handout, token.content, "inline")
        return f'<div class="math block">{_formula(handout, token.content, "block")}</div>\n'

    def image(tokens: Sequence[Token], index: int, *_: Any) -> str:
        name = unquote(str(tokens[index].attrs["src"]))
        return (
            f'<img src="{data_uri(name, figures[name])}" alt="{escapeHtml(tokens[index].content)}">'
        )

    def fence(tokens: Sequence[Token], index: int, *rest: Any) -> str:
        html: str = plain_fence(tokens, index, *rest)
        return html.replace("<pre>", '<pre class="run">', 1) if is_runnable(tokens[index]) else html

    def heading(tokens: Sequence[Token], index: int, *_: Any) -> str:
        if tokens[index].tag != "h2":
            return f"<{tokens[index].tag}>"
        anchor = f"section-{len(sections) + 1}"
        sections.append((anchor, parser.renderInline(tokens[index + 1].content)))
        return f'<h2 id="{anchor}">'

    rules.update(image=image, fence=fence, heading_open=heading)
    rules.update(math_inline=math, math_inline_double=math, math_block=math)
    body = parser.render(handout.markdown)
    # A browser would let the full stop after a formula start the next line.
    body = re.sub(
        r"<math(?:(?!</math>).)*</math>[.,;:)]", r'<span class="whole">\g<0></span>', body
    )
    title = assignment.manifest.title
    return render_template("handout.html.j2", assignment, title=title, body=body, sections=sections)


def _formula(handout: Handout, latex: str, display: str) -> str:
    try:
        return mathml(latex, display)
    except ValueError as error:
        raise handout.error(latex, str(error)) from error
