"""A module's text with its tree, for edits that leave the rest as the author wrote it."""

import ast
from collections.abc import Iterator, Mapping
from itertools import accumulate

Node = ast.expr | ast.stmt | ast.keyword
LOOSELY_BOUND = (ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Lambda, ast.UnaryOp)


class Code:
    def __init__(self, source: str) -> None:
        self.tree = ast.parse(source)
        self._bytes = source.encode()  # ast counts columns in bytes
        self._line_starts = [0, *accumulate(map(len, self._bytes.splitlines(keepends=True)))]
        self._parents = {
            child: parent
            for parent in ast.walk(self.tree)
            for child in ast.iter_child_nodes(parent)
        }

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def text(self, node: Node, replacing: Mapping[Node, str] | None = None) -> str:
        """The node's text, with new text for some of the nodes inside it."""
        return self._spliced(*self._span(node), replacing or {})

    def operand(self, node: ast.expr) -> str:
        """The node's text, in brackets if it could bind differently somewhere else."""
        text = self.text(node)
        return f"({text})" if isinstance(node, LOOSELY_BOUND) or "\n" in text else text

    def with_operator(self, node: Node, left: Node, right: Node, old: str, new: str) -> str:
        """The node's text with another operator between two of its operands."""
        start, end = self._span(node)
        after_left = self._span(left)[1]
        gap = self._bytes[after_left : self._span(right)[0]].decode()
        before, after = self._bytes[start:after_left], self._bytes[self._span(right)[0] : end]
        return before.decode() + gap.replace(old, new, 1) + after.decode()

    def module_with(self, node: Node, text: str) -> str:
        return self._spliced(0, len(self._bytes), {node: text})

    def _span(self, node: Node) -> tuple[int, int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self._line_starts[node.lineno - 1] + node.col_offset
        return start, self._line_starts[node.end_lineno - 1] + node.end_col_offset

    def _spliced(self, start: int, end: int, replacing: Mapping[Node, str]) -> str:
        pieces = []
        for node in sorted(replacing, key=self._span):
            pieces += [self._bytes[start : self._span(node)[0]].decode(), replacing[node]]
            start = self._span(node)[1]
        return "".join(pieces) + self._bytes[start:end].decode()


def last_name(node: ast.AST) -> str:
    """The name without its prefixes, as `stack` in `torch.stack`. Empty for what is no name."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""
