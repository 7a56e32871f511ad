"""WebHDFS: Hadoop's REST protocol, answered by an ordinary client of the cluster.

`gateway` speaks HTTP. `operations` and `status` hold functions from a `Call` to a reply, which know
nothing of the server.
"""

PREFIX = "/webhdfs/v1"
