"""The two WebHDFS clients that Python programs use."""

import hashlib
import random

import fsspec
import hdfs
import pandas
import pytest

from dfswire.text import MIB

ODD_NAME = "a+b c%20é;=&\n#?.txt"


@pytest.fixture
def spec(gateway):
    return fsspec.filesystem(
        "webhdfs", host=gateway.host, port=gateway.port, token=gateway.credential
    )


@pytest.fixture
def client(gateway):
    return hdfs.TokenClient(gateway.url, gateway.credential)


def test_fsspec_writes_in_appends_and_reads_in_ranges(spec, fs, folder):
    content, path = random.Random(1).randbytes(5 * MIB), f"{folder}/new/a+b c%é"
    with spec.open(path, "wb", block_size=2 * MIB) as file:
        for start in range(0, len(content), MIB):
            file.write(content[start : start + MIB])
    assert fs.stat(path).owner == "student"
    assert spec.cat_file(path) == content
    assert spec.cat_file(path, MIB + 1, 4 * MIB) == content[MIB + 1 : 4 * MIB]
    assert spec.ukey(path)["bytes"] == hashlib.sha256(content).hexdigest()


def test_fsspec_manages_files(spec, folder):
    spec.pipe(f"{folder}/in/a", b"wren")
    spec.cp_file(f"{folder}/in/a", f"{folder}/in/b")
    spec.mv(f"{folder}/in", f"{folder}/out")
    spec.rm(f"{folder}/out/a")
    assert spec.find(folder) == [f"{folder}/out/b"]
    assert spec.home_directory() == "/user/student"
    with pytest.raises(FileNotFoundError):
        spec.cat_file(f"{folder}/out/a")


def test_pandas(gateway, folder):
    url = f"webhdfs://{gateway.host}:{gateway.port}{folder}/a.parquet"
    frame, options = pandas.DataFrame({"n": [1, 2]}), {"token": gateway.credential}
    frame.to_parquet(url, storage_options=options)
    assert pandas.read_parquet(url, storage_options=options).equals(frame)


def test_the_hdfs_package_writes_and_reads(client, fs, folder):
    path = f"{folder}/{ODD_NAME}"
    client.write(path, iter([b"wren ", b"owl "]), blocksize=1024, replication=2, permission="600")
    with client.write(path, append=True, encoding="utf-8") as file:
        file.write("tit")
    with client.read(path, offset=5, length=6) as file:
        assert file.read() == b"owl ti"
    status = fs.stat(path)
    assert (status.size, status.chunk_size, status.replication, status.mode) == (12, 1024, 2, 0o600)
    assert client.list(folder) == [ODD_NAME]
    with pytest.raises(hdfs.HdfsError, match="already exists"):
        client.write(path, b"again")


def test_the_hdfs_package_manages_files(client, fs, folder, tmp_path):
    (tmp_path / "up/sub").mkdir(parents=True)
    (tmp_path / "up/sub/a").write_text("wren")
    client.upload(f"{folder}/up", str(tmp_path / "up"))
    client.download(f"{folder}/up", str(tmp_path / "down"))
    assert (tmp_path / "down/sub/a").read_text() == "wren"

    path = f"{folder}/up/sub/a"
    client.set_owner(path, "ann")
    client.set_permission(path, "640")
    client.set_times(path, modification_time=1_234_567)
    client.set_replication(path, 2)
    wanted = {"owner": "ann", "permission": "640", "modificationTime": 1_234_567, "replication": 2}
    assert wanted.items() <= client.status(path).items()
    wanted = {"directoryCount": 3, "fileCount": 1, "length": 4, "spaceConsumed": 8}
    assert wanted.items() <= client.content(folder).items()

    assert client.delete(f"{folder}/up", recursive=True)
    assert client.status(path, strict=False) is None
    fs.restore(f"{folder}/up")
    assert fs.exists(path)
