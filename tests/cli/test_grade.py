import json

import pytest

from autograder.cli.main import main


@pytest.fixture
def grade(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(source, *flags, course=toy.course):
        (tmp_path / "toy.py").write_text(source)
        return main(["grade", "toy", "toy.py", "--course", str(course), *flags])

    return run


def test_a_late_mistake_is_graded_into_all_three_forms(grade, toy, tmp_path, capsys):
    dates = {"due_date": "2025-03-01T23:59:00.000000-08:00"}
    metadata = {"created_at": "2025-03-05T10:00:00.000000-08:00", "assignment": dates}
    (tmp_path / "metadata.json").write_text(json.dumps(metadata))
    flags = ["--metadata", "metadata.json", "--json", "new/r.json", "--html", "r.html"]
    source = toy.solution.replace("lengths - 1", "-1")
    assert grade(source, *flags, "--student-view", "--skip-training", "--device", "cpu") == 0
    results = json.loads((tmp_path / "new/r.json").read_text())
    assert (results["score"], results["extra_data"]["slip_days"]) == (0, 4)
    assert sum(test.get("score", 0) for test in results["tests"]) == 6
    for shown in (capsys.readouterr().out, (tmp_path / "r.html").read_text()):
        assert "takes the final state from the padding" in shown
        assert "4 days late" in shown
        assert "Left out of this run: checks worth 1 point." in shown
        assert "Gradients." not in shown


def test_student_code_cannot_read_the_metadata(grade, toy, tmp_path, capsys):
    path = tmp_path / "metadata.json"
    path.write_text('{"created_at": "2025-03-01T00:00:00Z", "assignment": {"title": "PLANTED"}}')
    source = f"def step(x_t, h_prev, U):\n    raise ValueError(open({str(path)!r}).read())\n"
    assert grade(source, "--metadata", str(path), "--stage", "milestone", "--part", "step") == 0
    shown = capsys.readouterr().out
    assert "PermissionError" in shown
    assert "PLANTED" not in shown
    assert "Score: 0 / 2" in shown


def test_a_graders_fault_exits_3_after_writing_the_outputs(
    grade, toy, toy_course, tmp_path, capsys
):
    suite = toy_course / "assignments/toy/hidden/test_toy.py"
    suite.write_text(suite.read_text().replace("check_step(3, 4)", "raise KeyError(SECRET)"))
    assert grade(toy.solution, "--part", "step", "--json", "r.json", course=toy_course) == 3
    out, err = capsys.readouterr()
    written = (tmp_path / "r.json").read_text()
    assert json.loads(written)["extra_data"]["status"] == "grader_error"
    assert "The grader itself failed" in out
    assert "MARKER-IN-HIDDEN-TEST" in err
    assert "MARKER-IN-HIDDEN-TEST" not in out + written


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--metadata", "absent.json"], "there is no absent.json"),
        (["--metadata", "toy.py"], "toy.py is not a submission_metadata.json"),
        (["--json", "toy.py"], "named twice"),
        (["--json", "r", "--html", "r"], "named twice"),
        (["--html", "."], "not a plain file"),
        (["--part", "absent"], "absent"),
    ],
)
def test_wrong_usage_gets_one_line_and_overwrites_nothing(grade, tmp_path, capsys, flags, cause):
    assert grade("work = 1", *flags) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert (tmp_path / "toy.py").read_text() == "work = 1"
