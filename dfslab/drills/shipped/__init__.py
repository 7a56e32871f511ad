"""The drills that come with minidfs. Each is a TOML file in this folder."""

from pathlib import Path

from dfswire.errors import NotFound

_FOLDER = Path(__file__).parent


def shipped_names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.toml"))


def find_drill(name_or_file: str) -> Path:
    if name_or_file in shipped_names():
        return _FOLDER / f"{name_or_file}.toml"
    if not Path(name_or_file).is_file():
        raise NotFound(f"there is no drill or file called {name_or_file}; see `dfs drill list`")
    return Path(name_or_file)
