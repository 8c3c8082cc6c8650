"""A hidden suite as staff write it: gradescope-utils' decorators, unittest, and staff's slips."""

import json

import pytest

from autograder.course.assignment import load_assignment
from autograder.errors import CourseError
from autograder.gradescope.results import results_json
from autograder.judge.client import Grader
from autograder.judge.jobs import Selection
from tests.judge.answers import answer, rows

SUITE = """
def is_right():
    return bool(student.step(torch.ones(1, 1), torch.zeros(1, 1), torch.eye(1)) > 0.5)

def wrapped(test):
    return functools.wraps(test)(lambda *args, **kwargs: test(*args, **kwargs))

@weight(2)
@number("1.10")
@tags("easy")
@visibility("after_due_date")
def test_decorated():
    assert is_right(), "It should be positive."

def test_unweighted():
    assert is_right()

@weight(1)
@hide_errors("No hints.")
def test_quiet():
    assert is_right(), "a hint"

@wrapped
@partial_credit(4)
def test_partial(set_score):
    set_score(4 if is_right() else 1)

@partial_credit(4)
def test_partial_then_fails(set_score=None):
    set_score(3)
    assert is_right()

@pytest.mark.parametrize("score", [2, None, float("nan"), 5])
@partial_credit(4)
def test_misused(score, set_score):
    if score is not None:
        set_score(score)

@weight(1)
@leaderboard("Speed", "asc")
def test_board(set_leaderboard_value):
    assert is_right()
    set_leaderboard_value(7)

@weight(1)
def test_raises():
    with pytest.raises(RuntimeError):
        student.step(torch.ones(1, 2), torch.ones(1, 3), torch.eye(4))

@weight(1)
def test_library_assert():
    x = torch.ones(1, 1)
    torch.testing.assert_close(student.step(x, x * 0, x), torch.tanh(x))

@weight(1)
@pytest.mark.skip
def test_skipped(): pass

@weight(1)
@pytest.mark.xfail
def test_expected_failure(): assert False

@weight(1)
def test_slip():
    is_right()
    undefined_name

@weight(1)
def test_slip_in_scenario():
    compare(lambda m: m.stpe())

class Methods(unittest.TestCase):
    @weight(3)
    def test_method(self):
        self.assertEqual(is_right(), True, "Said by the author.")

    @weight(1)
    def test_subtests(self):
        for expected in (is_right(), True):
            with self.subTest():
                self.assertTrue(expected)

    @partial_credit(2)
    def test_method_partial(self, set_score=None):
        set_score(0.5)

class Untidy(unittest.TestCase):
    def tearDown(self):
        raise OSError

    @weight(1)
    def test_tear_down(self):
        self.assertTrue(is_right())

class Unready(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError

    @weight(1)
    def test_set_up(self): pass
"""
FAULT = ("grader_error", 0)
# By title: (outcome, score) for a right answer, and for a wrong one.
EXPECTED = {
    "Decorated": (("passed", 2), ("wrong", 0)),
    "Unweighted": (("passed", 0), ("wrong", 0)),
    "Quiet": (("passed", 1), ("wrong", 0)),
    "Partial": (("passed", 4), ("wrong", 1)),
    "Partial then fails": (("wrong", 3), ("wrong", 0)),
    "Misused [2]": (("wrong", 2), ("wrong", 2)),
    "Misused [None]": (FAULT, FAULT),
    "Misused [nan]": (FAULT, FAULT),
    "Misused [5]": (FAULT, FAULT),
    "Board": (("passed", 1), ("wrong", 0)),
    "Raises": (("passed", 1), ("wrong", 0)),
    "Library assert": (("passed", 1), ("wrong", 0)),
    "Skipped": (FAULT, FAULT),
    "Expected failure": (FAULT, FAULT),
    "Slip": (FAULT, FAULT),
    "Slip in scenario": (FAULT, FAULT),
    "Method": (("passed", 3), ("wrong", 0)),
    "Subtests": (("passed", 1), ("wrong", 0)),
    "Method partial": (("wrong", 0.5), ("wrong", 0.5)),
    "Tear down": (FAULT, FAULT),
    "Set up": (FAULT, FAULT),
}


@pytest.fixture(scope="module")
def graded(toy, with_suite):
    sources = toy.solution, answer(toy, step="print('chatter'); return -x_t")
    with Grader(with_suite(SUITE, points=42), device="cpu") as grader:
        return [json.loads(results_json(grader.grade_source(source))) for source in sources]


def row(results, title):
    (found,) = (each for each in rows(results) if each["name"] == f"step: {title}")
    return found


@pytest.mark.parametrize("title", EXPECTED)
def test_each_test_has_one_row_with_its_due(graded, title):
    found = (row(results, title) for results in graded)
    assert (
        tuple((each["extra_data"]["outcome"], each["score"]) for each in found) == EXPECTED[title]
    )


def test_decorators_reach_gradescope(graded):
    decorated = row(graded[0], "Decorated")
    assert (decorated["number"], decorated["tags"]) == ("1.10", ["step", "easy"])
    assert (decorated["visibility"], decorated["max_score"]) == ("after_due_date", 2)
    assert graded[0]["leaderboard"] == [{"name": "Speed", "value": 7, "order": "asc"}]
    assert "leaderboard" not in graded[1]


def test_students_see_only_the_authors_words(graded):
    said = {title: row(graded[1], title)["output"] for title in EXPECTED}
    assert said["Quiet"] == "No hints."
    assert said["Decorated"].startswith("It should be positive.")
    assert said["Method"] == "Said by the author."
    assert said["Library assert"] == "The result is not as expected."
    assert said["Slip"].startswith("The grader itself failed")
    assert "undefined_name" not in json.dumps(graded)


@pytest.mark.parametrize(
    ("suite", "cause"),
    [
        ("import absent", "No module named 'absent'"),
        ("@visibility('later')\ndef test_it(): pass", "the visibility 'later' is not one of"),
        ("@hide_errors\ndef test_it(): pass", "with its parentheses"),
    ],
)
def test_a_suite_that_cannot_be_collected_is_named(with_suite, suite, cause):
    with Grader(with_suite(suite), device="cpu") as grader, pytest.raises(CourseError, match=cause):
        _ = grader.checks


def test_a_suite_that_breaks_after_the_build_does_not_shrink_the_maximum(toy, grader, with_suite):
    with Grader(with_suite("import absent"), device="cpu", expected=grader.checks) as broken:
        report = broken.grade_source(toy.solution)
    assert (report.score, report.max_score) == (0, 10)
    assert {result.outcome for result in report.results} == {"grader_error"}


def test_a_judge_that_dies_is_a_grader_error_and_is_replaced(toy, with_suite):
    suite = """
        import os

        @weight(1)
        def test_first(): pass

        @weight(1)
        def test_fatal():
            h_t = student.step(torch.ones(1), torch.ones(1), torch.eye(1))
            if h_t == 7:
                os._exit(9)
            assert h_t < 1
    """
    with Grader(with_suite(suite), device="cpu") as grader:
        report = grader.grade_source(answer(toy, step="return 7"))
        assert [result.outcome for result in report.results] == ["passed", "grader_error"]
        assert "status 9" in report.fault
        assert grader.grade_source(toy.solution).score == 2


FAILS = "    raise RuntimeError('it was called')\n"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("conftest.py", f"def pytest_runtest_setup(item):\n{FAILS}"),
        ("conftest.py", f"import pytest\n@pytest.fixture(autouse=True)\ndef each():\n{FAILS}"),
        ("own/__init__.py", f"def setup_module():\n{FAILS}"),
    ],
)
def test_what_staff_put_around_a_plain_test_is_run(toy_course, file, text):
    toy = load_assignment(toy_course, "toy")
    (toy.hidden_folder / "own").mkdir()
    (toy.hidden_folder / file).write_text(text)
    test = "import pytest\n@pytest.mark.part('step')\ndef test_plain(): pass\n"
    (toy.hidden_folder / "own/test_own.py").write_text(test)
    with Grader(toy, device="cpu") as grader:
        report = grader.grade_source(toy.solution, Selection(parts=("step",)))
    result = next(each for each in report.results if each.check.id.endswith("test_plain"))
    assert result.outcome == "grader_error" and "it was called" in result.staff_detail
