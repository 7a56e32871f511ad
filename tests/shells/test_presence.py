"""`address.json`, by which commands find a daemon, signal it and send it the token."""

from contextlib import closing

from dfswire.platform.locks import ADDRESS_FILE, Announcement, find


def test_no_flipped_bit_yields_another_process_or_port(tmp_path):
    with closing(Announcement(tmp_path, "http://127.0.0.1:1234")) as announcement:
        file, true = tmp_path / ADDRESS_FILE, find(tmp_path)
        content = file.read_bytes()
        for bit in range(8 * len(content)):
            file.write_bytes((int.from_bytes(content) ^ 1 << bit).to_bytes(len(content)))
            found = find(tmp_path)
            assert found is None or (found.pid, found.url) == (true.pid, true.url)
            assert not announcement.is_intact
        announcement.renew()
        assert find(tmp_path) == true
    assert find(tmp_path) is None
