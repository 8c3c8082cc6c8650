import os
import stat
import tracemalloc
import zipfile

import msgspec
import pytest

from autograder.course.assignment import Assignment
from autograder.intake import limits
from autograder.intake.submission import read_submission
from tests.intake.uploads import notebook, notes_of, write_files, zipped

ONE = "def step():\n    return 1\n"


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        ("../out.py", "leads out"),
        ("a\\..\\..\\out.py", "leads out"),
        ("/out.py", "leads out"),
        ("C:/out.py", "leads out"),
        (link("data"), "holds a link"),
        ("a/" * 21 + "x", "more than 20 deep"),
    ],
)
def test_a_zip_with_an_unsafe_path_is_refused(hand_in, member, cause):
    assert cause in hand_in({"a.zip": zipped({"toy.py": ONE, member: "x"})}).upload.refusal


def test_the_links_of_a_zipped_environment_do_no_harm(hand_in):
    files = {
        "toy.py": ONE,
        "env/pyvenv.cfg": "",
        link("env/bin/python"): "x",
        link("env/lib64"): "x",
    }
    assert hand_in({"a.zip": zipped(files)}).upload.graded == "a.zip/toy.py"


def test_links_and_pipes_in_a_folder_are_never_opened(tmp_path, toy):
    folder = write_files(tmp_path / "upload", {})
    (folder / "toy.py").symlink_to(toy.solution_path)
    (folder / "solutions").symlink_to(toy.solution_folder)
    os.mkfifo(folder / "toy.ipynb")
    assert "toy.py is a link" in read_submission(folder, toy).upload.refusal
    assert (
        "neither a file nor a folder" in read_submission(folder / "toy.ipynb", toy).upload.refusal
    )


def test_a_damaged_member_and_an_unbounded_compression_are_named(hand_in):
    damaged = zipped({"toy.py": ONE}, zipfile.ZIP_STORED).replace(b"return", b"RETURN")
    assert "a.zip/toy.py is damaged" in hand_in({"a.zip": damaged}).upload.refusal
    bzip2 = zipped({"toy.py": ONE}, zipfile.ZIP_BZIP2)
    assert "unusual compression" in hand_in({"a.zip": bzip2}).upload.refusal


def nested_zips(depth):
    return {"a.zip": zipped(nested_zips(depth - 1))} if depth else {"toy.py": ONE}


PAST_A_LIMIT = {
    "folders": (lambda: {"a/" * 21 + "toy.py": ONE}, "more than 20 deep"),
    "zips": (lambda: nested_zips(4), "limit of 3 zips"),
    "module": (lambda: {"a.zip": zipped({"toy.py": ONE + " " * 2**23})}, "limit of 8 MB"),
    "tokens": (lambda: ONE + "1," * 100_000, "200,000 words and symbols"),
    "characters": (lambda: ONE + "#" + "a" * 2**21, "or 2 MB"),
    "cells": (lambda: {"toy.ipynb": notebook(ONE, *[{}] * 5000)}, "5,000 cells"),
    "errors": (lambda: ONE + "x = (\n" * 400, "too many syntax errors"),
    "helpers": (
        lambda: (
            {f"m{n}.py": "" for n in range(101)}
            | {"toy.py": ONE + "".join(f"import m{n}\n" for n in range(101))}
        ),
        "over 100 of your files",
    ),
}


@pytest.mark.parametrize(("make", "cause"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_an_upload_past_a_limit_is_refused_with_the_limit(hand_in, make, cause):
    assert cause in hand_in(make()).upload.refusal


def test_an_upload_that_is_too_large_is_refused_unread(tmp_path, toy):
    folder = write_files(tmp_path, {"toy.py": ONE, "data.bin": ""})
    os.truncate(folder / "data.bin", limits.MAX_UNPACKED)
    assert "more than 500 MB" in read_submission(folder, toy).upload.refusal


def test_too_many_files_are_refused_but_an_environment_is_not_counted(hand_in, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 20)
    many = {f"env/lib/{n}.py": "" for n in range(21)} | {"toy.py": ONE}
    assert "Hand in your code alone" in hand_in(many).upload.refusal
    assert "Hand in your code alone" in hand_in({"a.zip": zipped(many)}).upload.refusal
    assert hand_in(many | {"env/pyvenv.cfg": ""}).upload.graded == "toy.py"


def test_a_notebooks_outputs_are_not_held_twice(tmp_path, toy, is_clean):
    outputs = [{"output_type": "stream", "text": ["\U0001f600" + "x" * 50_000] * 1000}]
    cell = {"cell_type": "code", "source": toy.solution, "outputs": outputs}
    write_files(tmp_path, {"toy.ipynb": msgspec.json.encode({"cells": [cell]})})
    tracemalloc.start()
    try:
        assert is_clean(read_submission(tmp_path, toy))
        assert tracemalloc.get_traced_memory()[1] < 75e6
    finally:
        tracemalloc.stop()


def test_notes_stay_few_and_short(hand_in):
    broken = "".join(f"def {'f' * 500}{n}(:\n    pass\nprint({n})\n" for n in range(50))
    files = {f"{'d' * 200}/\n{n}.csv": "" for n in range(50)}
    notes = hand_in({"toy.py": ONE + broken, **files}).upload.notes
    assert len(notes) == 8
    assert all(len(note) <= 400 and "\n" not in note for note in notes)


STATE_DICT = zipped({"archive/data.pkl": "x", "archive/toy.py": "def step(): return 2"})


@pytest.mark.parametrize(
    ("files", "weights", "note"),
    [
        ({"best.pt": STATE_DICT}, STATE_DICT, "Took the weights in best.pt"),
        ({"a.pth": b"a", "out/weights.safetensors": b"w"}, b"w", "out/weights.safetensors"),
        ({"a.pt": b"a", "b.pt": b"b"}, None, "Used none of the weights in a.pt, b.pt"),
    ],
    ids=["one", "named", "two"],
)
def test_the_one_weights_file_is_passed_on_unopened(hand_in, files, weights, note):
    submission = hand_in({"toy.py": ONE, **files})
    assert (submission.upload.graded, submission.weights) == ("toy.py", weights)
    assert note in notes_of(submission)


def test_weights_that_are_too_large_or_unwanted_cost_only_a_note(tmp_path, toy):
    folder = write_files(tmp_path, {"toy.py": ONE, "weights.pt": ""})
    os.truncate(folder / "weights.pt", limits.MAX_WEIGHTS + 1)
    manifest = msgspec.structs.replace(toy.manifest, accepts_weights=False)
    unwanted = Assignment(toy.course, toy.name, manifest)
    for assignment, note in [(toy, "limit of 32 MB"), (unwanted, "takes no weights")]:
        submission = read_submission(folder, assignment)
        assert (submission.upload.graded, submission.weights) == ("toy.py", None)
        assert note in notes_of(submission)
