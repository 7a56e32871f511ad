"""The checks at the end, when the attacks have stopped."""

from pathlib import Path

from dfslab.chaos.clients import SHARED_LOG, check_file, check_log
from dfslab.chaos.jobs import INPUT
from dfslab.chaos.model import FileHistories, SharedLog, Violation
from dfswire.paths import JOBS_FOLDER
from dfswire.replicas.layout import CHECKSUMS_SUFFIX
from dfswire.rpc.client import pauses
from mrclient.files.filesystem import FileSystem
from mrclient.inspection.checking import check_files, settled_report

HEALING_S = 120


def check_content(fs: FileSystem, histories: FileHistories, log: SharedLog) -> None:
    for path in histories.paths():
        check_file(fs, histories, path)
    check_log(fs, log)
    expected = {*histories.paths(), SHARED_LOG, INPUT}
    if strays := [file.path for file in fs.files_at(fs.stat("/")) if file.path not in expected]:
        raise Violation(f"no client finished writing {strays[0]}")


def check_healing(fs: FileSystem) -> int:
    """Wait until the disks hold three sound replicas of each chunk and nothing else.

    Returns the number of replicas.
    """
    fs.empty_trash()
    for _ in pauses(HEALING_S):
        trouble, replicas = _survey(fs)
        if not trouble:
            return replicas
    raise Violation(f"{HEALING_S} s after the last fault, {trouble}")


def _survey(fs: FileSystem) -> tuple[str, int]:
    expected: set[Path] = set()
    for file in check_files(fs, settled_report(fs), fs.stat("/"), verify=True):
        for chunk in file.chunks:
            if chunk.condition != "healthy" or len(chunk.replicas) != file.replication:
                return f"a chunk of {file.path} is not as it should be: {chunk}", 0
            for replica in chunk.replicas:
                expected |= {Path(replica.file), Path(replica.file + CHECKSUMS_SUFFIX)}
    nodes = fs.caller.home.folder / "nodes"
    found = {
        path for kind in ("replicas", "incoming", "jobs") for path in nodes.glob(f"*/{kind}/*")
    }
    if found != expected:
        return f"{min(found ^ expected)} is {'leaked' if found - expected else 'missing'}", 0
    if staging := fs.listdir(JOBS_FOLDER):
        return f"the staging folder of {staging[0]} is leaked", 0
    return "", len(expected) // 2
