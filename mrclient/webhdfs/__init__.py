"""WebHDFS: Hadoop's REST protocol, answered by an ordinary client of the cluster.

`gateway` speaks HTTP. `operations` and `status` hold functions from a `Call` to a reply, which know
nothing of the server. The quick ones reach the NameNode through `batcher`.
"""

PREFIX = "/webhdfs/v1"
