import pytest


@pytest.fixture
def tree(tmp_path):
    """Write files, given as a mapping of names to texts, and return their root."""

    def write(files):
        for name, text in files.items():
            path = tmp_path / "root" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "root"

    return write
