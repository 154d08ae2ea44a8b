import pytest

from tenfold import read_table
from tenfold.findings import collecting


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a file. `read.findings` are those of the last call, and `read.warnings` the loud ones."""

    def read(content, name="table.csv", **overrides):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with collecting() as read.findings:
            frame = read_table(path, **overrides)
        read.warnings = " ".join(finding.message for finding in read.findings if not finding.quiet)
        return frame

    return read
