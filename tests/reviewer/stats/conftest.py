import numpy as np
import pytest

from evaldocket.stats.sheet import Sheet


@pytest.fixture
def sheet():
    """Builds a sheet of singletons in one batch, graded by `judge`, unless told otherwise."""

    def build(label, grade=None, *, options=("pass", "fail"), ordered=False, others=None, **columns):
        n = len(label)
        grades = ({} if grade is None else {"judge": grade}) | (others or {})
        return Sheet(
            options=options,
            ordered=ordered,
            family=np.array(columns.get("family", range(n)), np.int64),
            batch=np.array(columns.get("batch", [0] * n), np.int32),
            batch_names=["monday", "tuesday"],
            label=np.array(label, np.int8),
            deferred=np.array(columns.get("deferred", [False] * n), bool),
            grades={name: np.array(column, np.int8) for name, column in grades.items()},
            lead=None if grade is None else "judge",
        )

    return build
