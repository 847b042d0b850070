import pytest

from prosar_eval import read


@pytest.fixture
def read_text(tmp_path):
    """Save text or bytes as a file and read it."""

    def save_and_read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **options)

    return save_and_read
