"""Each family's own view of the table."""

from tenfold.report.blocks import Block
from tenfold.study.results import Results


def family_blocks(results: Results) -> list[Block]:
    return []
