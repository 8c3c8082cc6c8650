"""Which top-level code is kept. `never` is undefined, so a call to it fails if it is kept."""

import pytest

from tests.intake.uploads import code, load, notebook, notes_of

ANSWER = "def step():\n    return value\n"
TRAIN = "def run(model):\n    never()\n    model.loss.backward()\n    return model\n"

GIVES_SEVEN = {
    "constant": "value = 7",
    "chain": "a = 3\nb = a + 4\nvalue = b\na = never()",
    "last definition": "value = never()\nvalue = 7",
    "rebound from itself": "value = 3\nvalue = value + 2\nvalue += 2",
    "semicolons": "é = 'ü'; never(); value = 7; never()",
    "unpacking": "value, other = 7, 8",
    "annotated": "value: Undefined = 7\nvalue: int",
    "helper": "def helper(n=3):\n    return n + FOUR\nFOUR = 4\nvalue = helper()\nFOUR = 9",
    "if": "if 1 > 2:\n    value = 1\nelif 2 > 3:\n    never()\nelse:\n    value = 7\n    never()",
    "elif left out": (
        "if 2 > 1:\n    value = 7\nelif never():\n    never(\n    )\nelse:\n    never()"
    ),
    "default then if": "value = 7\nif 1 > 2:\n    value = 1",
    "try import": (
        "try:\n    import google.colab\n    value = 1\nexcept ImportError:\n    value = 7"
    ),
    "try probe": "try:\n    int('x')\n    value = 1\nexcept ValueError:\n    value = 7",
    "fallback import": (
        "try:\n    from absent import floor\nexcept ImportError:\n    from math import floor\n"
        "value = floor(7.5)"
    ),
    "guarded imports": (
        "try:\n    from google.colab import drive\n    drive.mount('/x')\n    import math\n"
        "except ImportError:\n    pass\nvalue = math.floor(7.5)"
    ),
    "with": "import contextlib\nwith contextlib.nullcontext(7) as n:\n    value = n\n    never()",
    "table": "T = {}\nfor i in range(9):\n    y = i + 1\n    T[i] = y\nvalue = T[6]",
    "loop's own name": (
        "y = never()\nT = []\nfor i in [6]:\n    y = i + 1\n    T.append(y)\nvalue = T[0]"
    ),
    "rows": "T = [[], []]\nfor row in T:\n    row.append(7)\nvalue = T[1][0]",
    "sum in a loop": "value = 1\nfor i in range(4):\n    value = value + i",
    "count in a loop": "value = 0\nwhile value < 7:\n    value += 1",
    "only a loop defines it": "for i in range(8):\n    value = i",
    "filled by a function": "T = {}\ndef fill(t):\n    t[0] = 7\nfill(T)\nvalue = T[0]",
    "global": "value = 0\ndef setup():\n    global value\n    value = 7\nsetup()",
    "registry": (
        "T = []\ndef register(f):\n    T.append(f)\n    return f\n"
        "@register\ndef seven():\n    return 7\nvalue = T[0]()"
    ),
    "patched class": "class A:\n    pass\nA.f = lambda self: 7\nA().f(never())\nvalue = A().f()",
    "setattr": "class A:\n    pass\nsetattr(A, 'n', 7)\nvalue = A.n",
    "star import": "from math import *\nvalue = floor(7.5)",
    "needless star import": "from absent import *\nvalue = abs(-7)",
    "two imports in one": (
        "import absent, math\nfrom os import absent, sep\nvalue = len(sep) + math.floor(6)"
    ),
    "future import": "from __future__ import annotations\nvalue = 7",
    "by its name": "def seven():\n    return 7\nvalue = globals()['seven']()",
    "loop rebinds it": "value = 7\nfor value in range(3):\n    never()",
    "loop assigns it": "value = 7\nfor n in range(3):\n    value = n\n    never(value)",
    "main block rebinds it": "value = 7\nif __name__ == '__main__':\n    value = 1\n    never()",
    "only the main block defines it": "if __name__ == '__main__':\n    value = 7\n    never()",
    "experiment": "with homework.experiment():\n    value = 7\n    never()",
    "experiment rebinds it": "value = 7\nwith homework.experiment():\n    value = 1",
    "long sum": "def step():\n    return " + "0 + " * 700 + "7",
    "training rebinds it": f"value = 7\n{TRAIN}value = run(None)",
    "training changes it": f"value = 7\n{TRAIN}for n in range(9):\n    value += run(n)",
    "the kit's training": "import toy_kit as kit\nvalue = 7\nvalue = kit.train(None)",
    "self-test rebinds it": "value = 7\ndef unroll():\n    never()\nvalue = unroll()",
    "input": "value = 7\nvalue = int(input())",
    "exit": "import sys\nvalue = 7\nsys.exit()\nraise SystemExit\nassert False\ndel value",
    "setting": "import torch\nif 1:\n    value = 7\n    torch.set_default_device(never())",
    "library changed": "import math\nmath.floor = never()\nmath.seed(0)\nvalue = math.floor(7.5)",
    "printed": "T = [7]\nprint(T.pop())\nvalue = T[0]",
    "defined further down": "value = A().n\nclass A(B):\n    pass\nclass B:\n    n = 7",
    "constant further down": "def f():\n    return N\nvalue = f()\nN = 7",
}


@pytest.mark.parametrize("script", GIVES_SEVEN.values(), ids=GIVES_SEVEN)
def test_an_answer_gets_what_it_needs_and_nothing_else_runs(hand_in, script):
    assert load(hand_in(f"{ANSWER}{script}\n")).step() == 7


def test_globals_named_like_locals_parameters_and_builtins_are_skipped(hand_in):
    source = code("""
        def step(x, *, model=None):
            h = [t for t in x]
            return sum(h) + (lambda y: y)(1)
        x, h, t, y = never()
        model = never()
        sum = never()
    """)
    assert load(hand_in(source)).step([1, 2]) == 4


@pytest.mark.parametrize("result", ["step()", "0.5", "never(1)"])
def test_a_result_stored_under_a_functions_name_does_not_replace_it(hand_in, result):
    assert load(hand_in(f"def step():\n    return 7\nstep = {result}\n")).step() == 7


@pytest.mark.parametrize("scratch", ["B, T, nn = 2, 3, 4", "nn = Classifier(3, 2)", "torch = 1"])
def test_a_scratch_variable_does_not_replace_a_library_of_the_starter(
    hand_in, toy, is_clean, scratch
):
    assert is_clean(hand_in(f"{toy.solution}{scratch}\n"))


@pytest.mark.parametrize(
    "binding", ["other", "lambda: other()", "functools.partial(other)", "make()"]
)
def test_an_assignment_can_define_a_function(hand_in, binding):
    source = code(f"""
        import functools
        def step():
            raise NotImplementedError
        def other():
            return 7
        def make():
            return lambda: 7
        step = {binding}
    """)
    submission = hand_in(source)
    assert load(submission).step() == 7
    assert "step" not in submission.upload.missing


def test_a_self_test_that_fills_a_cache_is_skipped(hand_in):
    source = "CACHE = {}\ndef step():\n    CACHE[0] = 1\n    return 7\nassert step() == 8\nstep()\n"
    assert load(hand_in(source)).CACHE == {}


@pytest.mark.parametrize(
    "method",
    [
        "class Classifier:\n    pass\ndef f(self):\n    return 7\nClassifier.forward = f",
        "class Base:\n    def forward(self):\n        return 7\nclass Classifier(Base):\n    pass",
    ],
)
def test_a_method_may_be_patched_in_or_inherited(hand_in, method):
    submission = hand_in(method)
    assert load(submission).Classifier().forward() == 7
    assert submission.upload.missing == ("step", "unroll", "normalise")


def test_the_last_definition_counts_and_the_note_says_where_it_is(hand_in):
    cells = ["def step():\n    return 1", "x = 1", "\ndef step():\n    return 7"]
    submission = hand_in({"toy.ipynb": notebook(*cells)})
    assert load(submission).step() == 7
    assert "step is defined 2 times. The last counts: toy.ipynb, cell 3, line 2" in notes_of(
        submission
    )
    assert "do not need: toy.ipynb, cell 2." in notes_of(submission)


def test_statements_keep_their_lines_and_names(hand_in):
    source = "import os, math\nprint(1)\nprint(2)\n\n@math.cache\ndef step():\n    pass\n"
    submission = hand_in(source)
    found = [(each.line, each.names) for each in submission.program.main]
    assert found == [(1, ("math",)), (5, ("step",))]
    assert submission.program.sources == {"toy.py": source}
    assert "toy.py, lines 2-3" in notes_of(submission)
