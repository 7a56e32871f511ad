"""Real data gives the right answers, however it is cut, and is read where it lies."""

import json

import pytest

from dfslab.demo import mean_delay
from dfslab.samples import open_bible, open_flights
from dfswire.text import KIB, MIB
from tests.support.jobs import WORD_COUNT, pairs, write_job


def run_at_three_chunk_sizes(dfs, fs, folder, open_data, script):
    outputs = set()
    for chunk_size in (64 * KIB, MIB, 64 * MIB):
        path = f"{folder}/{chunk_size}"
        with open_data() as data, fs.create(path, chunk_size=chunk_size) as file:
            file.write_from(data)
        outputs.add(dfs("run", script, path, "--report", "report.json").out)

        holders = {
            chunk["id"]: {replica["node"] for replica in chunk["replicas"]}
            for chunk in dfs.json("fsck", path)["files"][0]["chunks"]
        }
        attempts = json.loads((dfs.cwd / "report.json").read_text())["attempts"]
        maps = [a for a in attempts if a["kind"] == "map" and a["state"] == "succeeded"]
        assert {attempt["chunk"] for attempt in maps} == set(holders)
        assert len(maps) == max(len(holders), 3)
        local = [attempt for attempt in maps if attempt["node"] in holders[attempt["chunk"]]]
        assert local == [attempt for attempt in maps if attempt["locality"] == "node"]
        assert len(local) >= 0.95 * len(maps)
    [output] = outputs
    return dict(pairs(output))


def test_mean_delay_of_the_flights(dfs, fs, folder):
    means = run_at_three_chunk_sizes(dfs, fs, folder, open_flights, mean_delay.__file__)
    assert len(means) == 16
    assert min(means.values()) == means["AS"] == pytest.approx(-9.930889, abs=1e-6)
    assert max(means.values()) == means["F9"] == pytest.approx(21.920705, abs=1e-6)


@pytest.mark.full
def test_words_of_the_bible(dfs, fs, folder, tmp_path):
    counts = run_at_three_chunk_sizes(dfs, fs, folder, open_bible, write_job(tmp_path, WORD_COUNT))
    assert (sum(counts.values()), len(counts), counts["the"]) == (820_736, 59_958, 62_051)


def test_longest_flight_and_number_of_groups_in_two_steps(dfs, fs, folder, tmp_path):
    body = """
        def steps(self):
            return [MRStep(mapper=self.times, reducer=self.longest), MRStep(reducer=self.overall)]

        def times(self, _, line):
            month, day, carrier, _, _, air_time, _ = line.split(",")
            if month != "month":
                yield (carrier, month, day), 0 if air_time == "NA" else int(air_time)

        def longest(self, group, times):
            yield None, max(times)

        def overall(self, _, times):
            times = list(times)
            yield max(times), len(times)
    """
    with open_flights() as data, fs.create(f"{folder}/flights", chunk_size=MIB) as file:
        file.write_from(data)
    result = dfs("run", write_job(tmp_path, body), f"{folder}/flights", "--reducers", 3)
    assert pairs(result.out) == [(695, 5432)]


def test_the_demo_shows_replicas_the_answer_and_locality_and_cleans_up(dfs, tmp_path):
    dfs.env["TMPDIR"] = str(tmp_path)
    shown = dfs("demo").out
    assert "r2/r2n1" in shown and "15 of 15 chunks would survive" in shown
    assert "-9.930889" in shown and "21.920705" in shown
    assert "15 of 15 map tasks ran beside their data" in shown
    assert not list(tmp_path.iterdir())
