"""The chunkserver, HDFS's DataNode: it stores replicas (`storage`) and runs tasks (`tasks`).

Start reading at `core.py`, which decides. `server.py` gives it threads and sockets.
"""
