"""Saving a recording as one page, which holds the dashboard's modules and styles too."""

import gzip
import hashlib
import json
import posixpath
import re
from base64 import b64encode
from pathlib import Path

import msgspec

from dfslab.web import INDEX, assets
from dfslab.web.replay.recorder import Recording

_IMPORT = re.compile(r'from "(\.[^"]+)"')
_ASSET_TAGS = re.compile(r"<!-- assets -->.*<!-- /assets -->", re.DOTALL)
_START = 'import "minidfs/main.js";'


def save_replay(recording: Recording, file: Path) -> None:
    texts = {name: file.read_text("utf-8") for name, file in assets().items()}
    style = "".join(text for name, text in texts.items() if name.endswith(".css"))
    modules = {f"minidfs/{n}": _as_url(n, text) for n, text in texts.items() if n.endswith(".js")}
    import_map = json.dumps({"imports": modules})
    policy = (
        f"default-src 'none'; script-src data: {_digest(import_map)} {_digest(_START)}; "
        f"style-src {_digest(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    # In base 64, no name that it holds can end the element.
    packed = b64encode(gzip.compress(msgspec.json.encode(recording), 6, mtime=0)).decode()
    tags = (
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<style>{style}</style>\n"
        f'<script type="text/plain" id="recording">{packed}</script>\n'
        f'<script type="importmap">{import_map}</script>\n'
        f'<script type="module">{_START}</script>'
    )
    file.write_text(_ASSET_TAGS.sub(lambda _: tags, INDEX.read_text("utf-8")), "utf-8")


def _as_url(name: str, module: str) -> str:
    """A data URL has no folder for an import to be relative to, so each gets a full name."""

    def in_full(match: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), match[1]))
        return f'from "minidfs/{target}"'

    code = _IMPORT.sub(in_full, module).encode()
    return f"data:text/javascript;charset=utf-8;base64,{b64encode(code).decode()}"


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
