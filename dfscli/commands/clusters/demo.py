"""`dfs demo`."""

from contextlib import closing

import click

from mrclient.terminal import clean_up_on_hangup


@click.command()
def demo() -> None:
    """Put real data on a temporary cluster, and run a job on it."""
    from dfslab.demo.tour import tour

    clean_up_on_hangup()
    with closing(tour()) as lines:
        for line in lines:
            print(line, flush=True)
