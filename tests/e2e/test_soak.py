from soak import soak


def test_a_short_soak(serve, tmp_path):
    assert soak(serve, tmp_path, requests=1000, connections=64)["cancelled"] > 250
