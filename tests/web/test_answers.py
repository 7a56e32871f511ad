"""What the endpoints say of a real cluster, and what they do to it."""

import os
from http.client import IncompleteRead

import pytest
from prometheus_client.parser import text_string_to_metric_families

from dfslab.local.cluster import LocalCluster
from dfslab.local.folder import new_settings
from dfslab.web.views.files import MAX_CHUNKS, MAX_ENTRIES
from tests.support.clusters import wait_until
from tests.support.files import put
from tests.support.jobs import WORD_COUNT, write_job


def test_upload_and_download(visitor, fs, folder):
    path, data = f'{folder}/a "b"\u00e9.html', b"<script>1</script>" + os.urandom(3 * 2**20)
    assert visitor.request("PUT", "/api/content", data, path=path).status == 201
    assert visitor.request("PUT", "/api/content", b"other", path=path).status == 409
    response = visitor.get("/api/content", path=path)
    assert response.data == data
    assert response.headers["Content-Type"] == "application/octet-stream"
    disposition = "attachment; filename*=UTF-8''a%20%22b%22%C3%A9.html"
    assert response.headers["Content-Disposition"] == disposition
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert "sandbox" in response.headers["Content-Security-Policy"]
    assert visitor.json("preview", path=path)["is_binary"]


def test_an_upload_that_breaks_off_leaves_no_file(visitor, fs, folder):
    path, headers = f"{folder}/half", {"Content-Length": "1000"}
    visitor.begin("PUT", "/api/content", b"only this", headers, path=path).close()

    def ending():
        return [line for line in visitor.json("frame")["lines"] if line.get("path") == path]

    assert "is not written" in wait_until(ending)[-1]["text"]
    assert not fs.exists(path)


def test_folders_and_chunks_come_in_pages(visitor, fs, folder):
    for number in range(MAX_ENTRIES + 1):
        fs.mkdir(f"{folder}/{number:03}")
    page = visitor.json("folder", path=folder)
    assert (len(page["entries"]), page["next"]) == (MAX_ENTRIES, f"{MAX_ENTRIES:03}")
    page = visitor.json("folder", path=folder, start=page["next"])
    assert (len(page["entries"]), page["next"]) == (1, None)

    put(
        fs, path := f"{folder}/file", b"x" * 1024 * (MAX_CHUNKS + 1), chunk_size=1024, replication=1
    )
    assert len(visitor.json("file", path=path)["chunks"]) == MAX_CHUNKS
    [last] = visitor.json("file", path=path, first=MAX_CHUNKS)["chunks"]
    [holder] = fs.chunks(path)[-1].holders
    assert last["holders"] == {holder.node.name: "good"}
    story = visitor.json("story", path=path, offset=last["offset"])
    placed = f"chunk {MAX_CHUNKS + 1} of {path} is placed on {holder.node.name}: "
    assert story["lines"][0]["text"].startswith(placed)


@pytest.mark.parametrize(
    ("target", "status"),
    [
        ("/api/file?path=/nothing", 404),
        ("/api/file?path=relative", 400),
        ("/api/file?path=/&first=-1", 400),
        ("/api/folder?path=/%00", 400),
        ("/api/job?job=a/b", 400),
        ("/api/story?path=/nothing", 404),
        ("/api/story?job=nothing", 404),
        ("/api/story?before=1-2-3", 400),
        ("/api/log?node=r9n9", 404),
        ("/api/frame?lines=many", 400),
        ("/api/content", 400),
        ("/api/content?path=/", 409),
    ],
)
def test_bad_questions_are_refused_in_words(visitor, target, status):
    response = visitor.get(target)
    assert (response.status, response.headers.get_content_type()) == (status, "text/plain")


def test_a_write_moves_down_its_pipeline_and_is_told_once(visitor, fs, folder):
    cursor, told = visitor.json("frame")["cursor"], []
    put(fs, f"{folder}/file", b"text")

    def has_ended():
        update = visitor.json("frame", **cursor)
        cursor.update(update["cursor"])
        told.extend(line for line in update["lines"] if line.get("path") == f"{folder}/file")
        return told and told[-1]["kind"] == "WriteEnded"

    wait_until(has_ended)
    *placed, _ = told
    nodes = [line["nodes"][0] for line in placed]
    assert [line["source"] for line in placed] == ["client", *nodes[:2]]
    assert set(nodes) == {holder.node.name for holder in fs.chunks(f"{folder}/file")[0].holders}


def test_a_job_with_its_shuffle_and_a_failed_attempt(visitor, dfs, fs, folder, tmp_path):
    put(fs, f"{folder}/in", b"a b c d e f g h\n" * 128, chunk_size=1024)
    fails_once = f"""
    def reducer_init(self):
        if not os.path.exists(mark := {str(tmp_path / "mark")!r}):
            os.mkdir(mark)
            print("about to fail", file=sys.stderr)
            raise ValueError("only once")
    """
    dfs("run", write_job(tmp_path, WORD_COUNT + fails_once), f"dfs://{folder}/in")
    job = visitor.json("jobs")[0]["job"]
    page = visitor.json("job", job=job)
    counted = page["report"]["step_counters"][0]["minidfs"]
    assert sum(size for _, _, size in page["shuffle"]) == counted["shuffle bytes"] > 0
    [failed] = [attempt for attempt in page["report"]["attempts"] if attempt["state"] == "failed"]
    assert 'raise ValueError("only once")' in failed["traceback"]
    log = visitor.json("log", job=job, attempt=failed["attempt"], node=failed["node"])
    assert "about to fail" in log


def metrics_of(visitor):
    response = visitor.get("/metrics", {"Authorization": f"Bearer {visitor.home.token}"})
    families = text_string_to_metric_families(response.data.decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_breaking_a_temporary_cluster(new_cluster, visit):
    cluster = new_cluster(racks=2, nodes_per_rack=1, replication=2)
    visitor = visit(cluster).log_in()
    put(cluster.fs, "/file", b"text")
    visitor.await_headline("The data is safe")
    [chunk] = visitor.json("file", path="/file")["chunks"]
    assert visitor.act("corrupt", "r1n1", replica="../node.json").status == 400
    assert visitor.act("corrupt", "r1n1", replica=chunk["replica"]).status == 204
    wait_until(
        lambda: "ReplicaDamaged" in {line["kind"] for line in visitor.json("frame")["lines"]}
    )

    assert visitor.act("kill", "web").status == visitor.act("melt", "r1").status == 400
    assert visitor.act("wipe", "r1n1").status == 204
    assert not cluster.home.folder_of("r1n1").exists()
    wait_until(lambda: metrics_of(visitor)["minidfs_nodes", "dead"] == 1)
    assert "r1n1" in visitor.await_headline("The data is at risk")["verdict"]["detail"]
    assert metrics_of(visitor)["minidfs_exposed_chunks",] == 1

    def roles():
        return {each["role"]: each["name"] for each in visitor.json("frame")["frame"]["namenodes"]}

    old = wait_until(lambda: roles().get("active"))
    visitor.act("kill", old)
    found = wait_until(lambda: len(found := roles()) == 3 and found)
    metrics = metrics_of(visitor)
    assert found[None] == old and metrics["minidfs_namenode_active", found["active"]] == 1
    assert metrics["minidfs_namenode_standby", found["standby"]] == 1
    assert metrics["minidfs_namenode_standby", old] == 0
    visitor.act("kill", found["active"])
    lacking = visitor.await_headline("The NameNodes have no majority")["verdict"]["detail"]
    assert f"{old} is stopped" in lacking and found["standby"] not in lacking
    visitor.act("start", "namenode")

    visitor.act("pause", "namenode")
    assert visitor.await_headline("The NameNode is lost")["chunks"] is None
    metrics = metrics_of(visitor)
    assert metrics["minidfs_up", "namenode"] == 0 and ("minidfs_chunks",) not in metrics
    visitor.act("resume", "namenode")
    visitor.act("start", "r1")
    visitor.await_headline("The data is safe")


def test_a_download_that_meets_damage_is_cut_short(new_cluster, visit):
    cluster = new_cluster(racks=1, nodes_per_rack=1, replication=1, chunk_size=1024)
    visitor = visit(cluster).log_in()
    put(cluster.fs, "/file", bytes(2048))
    _, second = visitor.json("file", path="/file")["chunks"]
    visitor.act("corrupt", "r1n1", replica=second["replica"])
    with pytest.raises(IncompleteRead):
        visitor.get("/api/content", path="/file")
    visitor.await_headline("Some data cannot be read")


def test_data_on_a_lasting_cluster_cannot_be_destroyed(tmp_path, visit):
    cluster = LocalCluster.create(tmp_path / "home", new_settings(1, 1, replication=1))
    try:
        cluster.up()
        visitor = visit(cluster).log_in()
        assert not visitor.json("frame")["is_temporary"]
        for action in ("wipe", "corrupt"):
            assert b"only on a temporary cluster" in visitor.act(action, "r1n1").data
        assert cluster.process("r1n1")
    finally:
        cluster.down()
    assert not cluster.process("web")
