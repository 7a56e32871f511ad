import pytest

from dfslab.samples import KINDS, sample


def make(kind, size, seed=0):
    return b"".join(sample(kind, size, seed))


@pytest.mark.parametrize("kind", KINDS)
def test_a_sample_is_whole_lines_up_to_its_size_and_fixed_by_its_seed(kind):
    data = make(kind, 300_000)
    assert 299_000 < len(data) <= 300_000 and data.endswith(b"\n")
    assert data == make(kind, 300_000) != make(kind, 300_000, seed=1)


def test_resampled_flights_have_one_header_and_only_real_rows():
    header, *real = make("flights", None).splitlines()
    first, *drawn = make("flights", 1_000_000).splitlines()
    assert len(real) == 336_776
    assert first == header and set(drawn) <= set(real)


def test_it_goes_to_the_dfs_a_local_file_or_stdout(dfs, folder, tmp_path):
    for path in (f"{folder}/new/orders", "file://orders"):
        dfs("sample", "orders", "--size", "10K", "--seed", 7, path)
        assert "-f" in dfs.refuses("sample", "orders", path)
    expected = make("orders", 10 * 1024, seed=7)
    assert dfs("sample", "orders", "--size", "10K", "--seed", 7, "-").data == expected
    assert dfs("cat", f"{folder}/new/orders").data == (tmp_path / "orders").read_bytes() == expected
