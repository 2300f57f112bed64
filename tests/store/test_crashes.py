from tests.crashes import survive


def test_no_acknowledged_vote_is_lost_or_doubled_by_kills(location, tmp_path):
    saved, faults = survive(location, tmp_path, kills=8)
    assert saved > 25 and faults == {"lost": 0, "doubled": 0, "miscounted": 0, "errors": 0}
