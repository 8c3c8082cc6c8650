"""Sets up the public tests, which read seq2seq.py. You need not edit this file."""

import ast
import importlib

import pytest
from homework.assignment import MODULE
from homework.plugin import PublicTests, explain


def pytest_addoption(parser):
    parser.addoption(
        "--part",
        action="append",
        default=[],
        metavar="ID",
        help="run only this part's tests; may be repeated",
    )


def pytest_configure(config):
    config.pluginmanager.register(PublicTests(config.getoption("part"), load, read))


def load():
    try:
        return importlib.import_module(MODULE.stem)
    except SyntaxError as error:
        problem = explain(error)
    except (Exception, SystemExit) as error:
        advice = 'Keep your own experiments under `if __name__ == "__main__":`.'
        problem = f"{explain(error)}\n{advice}"
    pytest.exit(f"{MODULE.name} cannot be imported.\n{problem}", returncode=1)


def read():
    return ast.parse(MODULE.read_bytes())
