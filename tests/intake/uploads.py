"""Makes uploads, and runs what intake makes of them."""

import __future__

import ast
import builtins
import io
import json
import textwrap
import types
import zipfile


def write_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def zipped(files, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


def notebook(*cells, **top_level):
    """A cell is its code, or the whole of its JSON."""
    stored = [
        {"cell_type": "code", "source": cell.splitlines(keepends=True), "outputs": []}
        if isinstance(cell, str)
        else cell
        for cell in cells
    ]
    return json.dumps({"cells": stored, "nbformat": 4, **top_level}, indent=1)


def cells_of(source):
    return source.split("\n\n\n")


def code(text):
    return textwrap.dedent(text).lstrip("\n")


def code_of(submission):
    assert submission.upload.refusal is None
    return sorted(ast.dump(ast.parse(statement.code)) for statement in submission.program.main)


def notes_of(submission):
    return "\n".join(submission.upload.notes)


def load(submission):
    """Runs a program as the worker does, but lets no statement fail."""
    assert submission.upload.refusal is None
    program, modules = submission.program, {}

    def run(statements, module):
        module.__builtins__ = {**vars(builtins), "__import__": import_}
        for statement in statements:
            assert statement.file in program.sources
            text = "\n" * (statement.line - 1) + statement.code
            flags = __future__.annotations.compiler_flag
            exec(compile(text, statement.file, "exec", flags), vars(module))
        return module

    def helper(name):
        if name not in modules:
            package, _, last = name.rpartition(".")
            modules[name] = types.ModuleType(name)
            if package:
                setattr(helper(package), last, modules[name])
            run(program.helpers[name], modules[name])
        return modules[name]

    def import_(name, globals=None, locals=None, fromlist=(), level=0):
        if name not in program.helpers:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = helper(name)
        for each in fromlist or ():
            if f"{name}.{each}" in program.helpers:
                helper(f"{name}.{each}")
        return module if fromlist else helper(name.partition(".")[0])

    return run(program.main, types.ModuleType("toy"))
