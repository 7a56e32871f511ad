"""Seams that have each daemon write down what it serves, so that no test keeps its own list."""

import pickle
import sys

from dfslab.local.seams import real_seams

TABLES_FILE = "tables.pickle"


def recording_seams(home, daemon):
    server = sys.modules[
        f"{daemon if daemon in ('namenode', 'scheduler') else 'chunkserver'}.server"
    ]
    make_app, listening, requests = server.make_app, server.listening, []

    def making(home, daemon, request_types, answer):
        requests.extend(request_types)
        return make_app(home, daemon, requests, answer)

    def recording(app, home, daemon):
        routes = [(route.method, route.resource.canonical) for route in app.router.routes()]
        (home.folder_of(daemon) / TABLES_FILE).write_bytes(pickle.dumps((routes, requests)))
        return listening(app, home, daemon)

    server.make_app, server.listening = making, recording
    return real_seams(home, daemon)
