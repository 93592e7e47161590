"""What the benchmark makes of its results. Nothing here is timed."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

SCRIPT = Path(__file__).parents[1] / "bench/beside_peers.py"


def record(format, rates, **failures):
    facts = {"model": "1.7B", "format": format, "is_random": format == "IQ2_S", "backend": "cpu", "threads": 2}
    return json.dumps(facts | {"rates": rates, "failures": failures}) + "\n"


def test_results_merge_into_a_table_with_the_worst_first_and_a_chart(tmp_path):
    first, second = tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    peers = {"llama.cpp": {"p512": 50, "g0": 10}, "ik_llama.cpp": {"p512": 100, "g0": 20}, "limit": {"g0": 20}}
    first.write_text(
        record("Q4_0", {"Inlay": {"p512": 1, "g0": 18}} | peers)
        + record("IQ2_S", {"Inlay": {"p100": 90}, "llama.cpp": {"p100": 10}}, **{"OpenVINO GenAI": "no"})
    )
    second.write_text(record("Q4_0", {"Inlay": {"p512": 200}}))
    command = [sys.executable, SCRIPT, "--draw", first, second, "--out", tmp_path / "speed"]
    lines = subprocess.check_output(command, encoding="utf-8").splitlines()
    assert lines[4:7] == [
        "| 1.7B Q4_0 | generation at 0 | 18.0 | 10.0 | 20.0 | 0.90× | 1.80× | 90% |",
        "| 1.7B Q4_0 | prompt of 512 | 200 | 50.0 | 100 | 2.00× | 4.00× |  |",
        "| 1.7B IQ2_S† | prompt of 100 | 90.0 | 10.0 |  | 9.00× | 9.00× |  |",
    ]
    assert "OpenVINO GenAI could not run 1.7B IQ2_S†." in lines
    floors = {tuple(cells[:2]): cells[2:] for line in lines if (cells := line.strip("| ").split(" | "))}
    assert floors["Every case", "the best peer"][-1] == "**no**, in 1"
    prompts = floors["Quantised prompts of 100 or more", "llama.cpp"]
    assert prompts == ["2", "6.00×", "4.00× (1.7B Q4_0, prompt of 512)", "2.50×", "yes"]
    dots = [dot.get("class") for dot in ElementTree.parse(tmp_path / "speed.svg").iterfind("{*}circle")]
    assert (dots.count("behind"), dots.count("ahead")) == (1 + 1, 1 + 2)  # With the legend's.
