import pytest


@pytest.fixture
def write(tmp_path):
    """Puts text in a new file and returns its path."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return write
