import json
from contextlib import ExitStack

import pytest

from evaldocket.runner.targets import load_target


@pytest.fixture
def target(tmp_path):
    with ExitStack() as stack:

        def load(schema=None, **keys):
            (tmp_path / "target.yaml").write_text(json.dumps({"name": "system"} | keys))
            return stack.enter_context(load_target(tmp_path / "target.yaml", output_schema=schema))

        yield load
