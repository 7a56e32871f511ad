"""WebHDFS: Hadoop's REST protocol, answered by an ordinary client of the cluster.

`gateway` speaks HTTP. The operations, in `looking`, `changing` and `content`, are plain blocking
functions from a `Call` to a reply, and know nothing of the server.
"""

PREFIX = "/webhdfs/v1"
