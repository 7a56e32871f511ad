"""Our errors as Hadoop's exceptions. Clients choose what to raise by these names."""

from dfswire import errors
from mrclient.webhdfs.call import Json

_HADOOP = "org.apache.hadoop"
_EXCEPTIONS: dict[type, tuple[int, str]] = {
    errors.BadRequest: (400, "java.lang.IllegalArgumentException"),
    errors.Unauthorized: (401, "java.lang.SecurityException"),
    errors.NotFound: (404, "java.io.FileNotFoundException"),
    errors.AlreadyExists: (403, f"{_HADOOP}.fs.FileAlreadyExistsException"),
    errors.NotAFolder: (403, f"{_HADOOP}.fs.ParentNotDirectoryException"),
    errors.NotEmpty: (403, f"{_HADOOP}.fs.PathIsNotEmptyDirectoryException"),
    errors.Busy: (403, f"{_HADOOP}.hdfs.protocol.AlreadyBeingCreatedException"),
    errors.ReadOnly: (403, f"{_HADOOP}.hdfs.server.namenode.SafeModeException"),
    errors.TryAgain: (403, f"{_HADOOP}.ipc.RetriableException"),
    errors.DfsError: (403, "java.io.IOException"),
    Exception: (500, "java.lang.RuntimeException"),
}


def remote_exception(error: Exception) -> tuple[int, Json]:
    """The HTTP status and the body."""
    status, java_class = next(_EXCEPTIONS[k] for k in type(error).__mro__ if k in _EXCEPTIONS)
    body = {
        "exception": java_class.rpartition(".")[2],
        "javaClassName": java_class,
        "message": _message(error).encode(errors="replace").decode(),
    }
    return status, {"RemoteException": body}


def _message(error: Exception) -> str:
    """Clients match some of Hadoop's words, and our own advice is about `dfs` options."""
    match error:
        case errors.NotFound(filename=str(path)):
            return f"File does not exist: {path}"
        case errors.AlreadyExists(filename=str(path)):
            return f"{path} already exists"
        case errors.NotEmpty(filename=str(path)):
            return f"`{path} is non empty': Directory is not empty"
        case errors.NotAFolder():
            return f"Parent path is not a directory: {error}"
        case errors.DfsError():
            return str(error)
    return "the gateway failed; see the log of the web process"
