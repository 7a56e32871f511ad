"""The chunkserver: it stores replicas (`storage`) and runs tasks beside them (`tasks`).

Start reading at `server.py`.
"""
