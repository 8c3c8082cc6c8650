"""Each shipped suite passes its own audit."""

from pathlib import Path

import pytest

from autograder.cli.main import main
from autograder.course.assignment import assignment_names

COURSE = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("name", assignment_names(COURSE))
def test_the_audit_has_no_findings(name, capsys):
    assert main(["audit", name, "--course", str(COURSE)]) == 0, capsys.readouterr().out
