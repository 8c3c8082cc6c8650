"""Synthetic exports, laid out as Gradescope's are."""

import json
import shutil

FOLDER = "assignment_7_export"


def record(number, score=0.0, students=None, extra_data=None, tests=()):
    students = students or [(f"Student {number}", f"{number:05}")]
    submitters = "".join(
        f"  - :name: {json.dumps(name, ensure_ascii=False)}\n"
        f"    :sid: '{sid}'\n"
        f"    :email: s{sid}@example.org\n"
        for name, sid in students
    )
    return (
        f"submission_{number}:\n"
        f"  :submitters:\n{submitters}"
        "  :created_at: 2025-03-01 17:05:00.123456000 Z\n"
        f"  :score: {score}\n"
        "  :status: processed\n"
        "  :results:\n"
        "    score:\n"
        f"    tests: {json.dumps(list(tests))}\n"
        f"    extra_data: {json.dumps(extra_data)}\n"
        "  :history:\n"
        "  - :submitters: []\n"
        "    :score: 99.0\n"
        "    :id: 1\n"
    )


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_export(parent, records, files):
    roster = {"submission_metadata.yml": "---\n" + "".join(records)}
    return write_files(parent / FOLDER, roster | files)


def zipped(folder):
    return folder.parent / shutil.make_archive(str(folder), "zip", folder.parent, folder.name)
