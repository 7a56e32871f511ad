"""`dfs demo` and `dfs sample`: a first run, and input to try things on."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import click

from dfscli.arguments import DFS_PATH, SIZE, chunk_size_option, force_option
from dfscli.output import progress_bar
from dfslab import samples
from dfswire.paths import LOCAL_SCHEME, local_path
from mrclient.files.copy.download import creating_whole
from mrclient.files.filesystem import connect
from mrclient.terminal import show_bytes

_KINDS = "\n".join(f"  {name:<14}{kind.description}" for name, kind in samples.KINDS.items())


@click.command()
def demo() -> None:
    """Put real data on a temporary cluster, and run a job on it."""
    from dfslab.demo.tour import tour

    tour(lambda text: print(text, flush=True))


@click.command(epilog=f"\b\nKinds:\n{_KINDS}")
@click.option("--size", type=SIZE, help="Such as 600M. Real data is then drawn from at random.")
@click.option("--seed", type=int, default=0, show_default=True)
@chunk_size_option
@force_option
@click.argument("kind", type=click.Choice(list(samples.KINDS)), metavar="KIND")
@click.argument("path", type=DFS_PATH)
def sample(
    kind: str, path: str, size: int | None, seed: int, chunk_size: int | None, force: bool
) -> None:
    """Make a file of sample data, with no network.

    PATH is in the DFS, or local with file://, or - for standard output.
    """
    with ExitStack() as stack:
        write: Callable[[bytes], object] = show_bytes
        if path.startswith(LOCAL_SCHEME):
            local = Path(local_path(path))
            write = stack.enter_context(creating_whole(local, force)).write
        elif path != "-":
            mode = "wb" if force else "xb"
            write = stack.enter_context(connect().open(path, mode, chunk_size=chunk_size)).write
        advance = stack.enter_context(progress_bar(kind, size))
        for data in samples.sample(kind, size, seed):
            write(data)
            advance(len(data))
