import itertools

import pytest

from autograder.intake.submission import read_submission
from tests.intake.uploads import code_of, write_files


@pytest.fixture
def hand_in(tmp_path, toy):
    """Reads a folder of the given files, or of one toy.py."""
    numbers = itertools.count()

    def read(files):
        folder = tmp_path / f"upload{next(numbers)}"
        write_files(folder, files if isinstance(files, dict) else {"toy.py": files})
        return read_submission(folder, toy)

    return read


@pytest.fixture(scope="session")
def is_clean(toy):
    """Whether a submission comes to the same code as the solution."""
    clean = code_of(read_submission(toy.solution_path, toy))
    assert len(clean) == 6
    return lambda submission: code_of(submission) == clean and not submission.upload.missing
