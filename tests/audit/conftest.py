import pytest


@pytest.fixture(scope="session")
def edit():
    def replace_once(path, old, new):
        text = path.read_text(encoding="utf-8")
        assert text.count(old) == 1
        path.write_text(text.replace(old, new), encoding="utf-8")

    return replace_once
