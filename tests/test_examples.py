import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

pytestmark = pytest.mark.one_level


def output(name, folder):
    script = Path(__file__).parents[1] / "examples" / name
    return subprocess.run(
        [sys.executable, script], cwd=folder, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def test_the_demo_tells_its_story_in_under_a_screen(tmp_path):
    lines = output("demo.py", tmp_path).splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert lines[1].index("March") < lines[1].index("January")
    assert "- [x] Send the launch quote" in lines


def test_a_prompt_from_sqlite_is_focused_varied_and_within_its_budget(tmp_path):
    prompt, explanation, left_out = output("sqlite_prompt.py", tmp_path).split("\n\n")
    assert prompt.splitlines() == [
        "- 2026-05-06: We decided to move the launch to September.",
        "- 2026-05-20: Dana will write the launch announcement.",
    ]
    assert "0.0 days outside the period" in explanation
    reasons = {line.split()[1]: line.split()[0] for line in left_out.splitlines()[1:]}
    assert reasons["2026-05-07"] == "overlap"
    assert reasons["2026-05-12"] == "over_budget"
    assert reasons["2026-05-21"] == "low_similarity"


def test_real_embeddings(tmp_path):
    try:
        for file in ("tokenizer.json", "onnx/model.onnx"):
            hf_hub_download("Xenova/all-MiniLM-L6-v2", file)
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    plain, decayed = output("real_embeddings.py", tmp_path).splitlines()
    assert "Lisbon" in plain
    assert "Porto" in decayed
