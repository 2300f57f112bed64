import io

import pytest

from evaldocket.formats.readers import read
from evaldocket.formats.source import ReadOptions
from evaldocket.rubrics.errors import DocketError


@pytest.fixture
def entries():
    def read_all(content, name="log", *maps, **options):
        data = content.encode() if isinstance(content, str) else content
        return list(read(io.BytesIO(data), name, ReadOptions(maps=maps, **options)))

    return read_all


@pytest.fixture
def records(entries):
    """The records of a file that must have no faults."""

    def read_all(*args, **options):
        found = entries(*args, **options)
        assert [entry.fault for entry in found if entry.fault] == []
        return [entry.record for entry in found]

    return read_all


@pytest.fixture
def refusal(entries):
    """The message with which a whole file is refused."""

    def message(*args, **options):
        with pytest.raises(DocketError) as caught:
            entries(*args, **options)
        return str(caught.value)

    return message
