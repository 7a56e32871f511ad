"""Scripts written for mrjob give one answer inline, on the cluster and under the real mrjob."""

from pathlib import Path

import pytest

SCRIPTS = Path(__file__).with_name("scripts")

ANSWERS = {
    "jobs/steps.py text.txt": '"most"\t[["6", 3]]\n"version"\t"0.7.4"\n',
    "jobs/hooks.py text.txt": '"fresh"\ttrue\n"lines"\t4\n"task"\ttrue\n',
    "jobs/sorted_values.py weather.txt": "10\t[-2, 7]\n9\t[100, 30, 5]\n",
    "jobs/settings.py text.txt --jobconf my.flag=given --cmdenv COLOUR=red --cmdenv TZ=EST5": (
        '"text.txt"\t["1", "given", "true", "named", "none"]\n"name"\t"named"\n"red"\t"19"\n'
    ),
    "side/lookup.py text.txt --names names.txt --files extra.txt --reducers few": (
        '"and"\t0.5\n"caf\\u00e9"\t1.0\n"feline"\t0.5\n"hat"\t0.5\n["few", "extra"]\t4\n'
    ),
    "jobs/protocols.py pairs.txt --inside Commas --outside Repr": "'b'\t'w+x'\n'é'\t'y'\n",
}
PROTOCOL_ANSWERS = {
    "--inside Pickle --outside Raw": "b\tw+x\né\ty\n",
    "--inside Repr --outside JSONValue": '"w+x"\n"y"\n',
    "--inside Text --outside Bytes": "b\tw+x\né\ty\n",
    "--inside Raw --outside Commas": "b,w+x\né,y\n",
    "--outside ReprValue": "'y'\n'w+x'\n",
    "--outside BytesValue": "y\nw+x\n",
}
HADOOP_ANSWERS = {
    "jobs/hottest_first.py weather.txt": "9\t[100, 5]\n10\t[7, -2]\n",
    # Both years fall to the first of its two reducers.
    "jobs/by_year.py weather.txt": "2000-12\t-2\n1999-10\t30\n1999-9\t5,100\n2000-1\t7\n",
}
"""Worked out from Hadoop's rules, since mrjob's own runners ignore these settings."""

MRJOB_ANSWERS = ANSWERS | {
    f"jobs/protocols.py pairs.txt {k}": v for k, v in PROTOCOL_ANSWERS.items()
}
EVERY_COMMAND = [
    *ANSWERS,
    *HADOOP_ANSWERS,
    *(pytest.param(c, marks=pytest.mark.full) for c in MRJOB_ANSWERS if c not in ANSWERS),
]


def arguments(command):
    script, *rest = command.split()
    return SCRIPTS / script, *rest


@pytest.mark.parametrize("command", EVERY_COMMAND)
def test_inline_and_on_the_cluster(python, dfs, command):
    answer = (MRJOB_ANSWERS | HADOOP_ANSWERS)[command]
    assert python(*arguments(command)).stdout == answer
    assert dfs("run", *arguments(command)).out == answer


@pytest.mark.full
@pytest.mark.parametrize("command", MRJOB_ANSWERS)
def test_the_real_mrjob_agrees(python, real_mrjob, command):
    done = python(*arguments(command), "--num-cores=1", path=[real_mrjob])
    assert "inline runner" in done.stderr
    assert done.stdout == MRJOB_ANSWERS[command]


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["Pickle", "PickleValue"])
def test_pickles_are_spelled_as_the_real_mrjob_does(python, real_mrjob, protocol):
    command = arguments(f"jobs/protocols.py pairs.txt --outside {protocol}")
    assert python(*command).stdout == python(*command, path=[real_mrjob]).stdout != ""


def test_a_partitioner_sends_a_year_to_the_reducer_that_hadoop_would(dfs, tmp_path):
    dfs("run", *arguments("jobs/by_year.py weather.txt -o file://out --reducers 3 --maps 2"))
    # Java hashes "1999" to 1,516,360 and "2000" to 1,537,214, which leave 1 and 2.
    assert [part.read_text() for part in sorted(tmp_path.glob("out/part-*"))] == [
        "",
        "1999-10\t30\n1999-9\t5,100\n",
        "2000-12\t-2\n2000-1\t7\n",
    ]


def test_sort_values_keeps_a_key_on_one_reducer(python):
    done = python(*arguments("jobs/hottest_first.py weather.txt --reducers 5"))
    assert sorted(done.stdout.splitlines()) == ["10\t[7, -2]", "9\t[100, 5]"]
