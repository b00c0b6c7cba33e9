"""`keel doctor`. tests/verify plants wrong kernels for its check."""

import json
import re
from pathlib import Path

from api_support import tiny_model

OPS = Path(__file__).resolve().parents[2] / "src/ops"


def test_every_op_and_every_planned_kernel_is_checked(run_keel, tmp_path):
    result = run_keel("doctor", *tiny_model(tmp_path), "--max-model-len", 64, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    passed = {(row["op"], row["kernel"]) for row in report["kernels"] if row["verdict"] == "passed"}
    headers = "".join(path.read_text() for path in OPS.glob("*.h"))
    assert {op for op, _ in passed} == set(re.findall(r'kName = "(\w+)"', headers))
    assert report["unchecked_ops"] == [] and report["plan"]
    for entry in report["plan"]:
        assert {(entry["op"], entry[lane]) for lane in ("prompt_kernel", "decode_kernel")} <= passed
    assert all(row["detail"] for row in report["kernels"] if row["verdict"] == "skipped")
    assert report["devices"][0]["total_bytes"] > 0
    assert len(report["ceilings"]) == 4 and all(row["rate"] > 0 for row in report["ceilings"])


def test_the_table_says_what_was_not_checked(run_keel, tmp_path):
    result = run_keel("doctor", tmp_path, "--skip-kernels", "portable")
    unchecked = result.stdout.split("Not checked")[1]
    assert "portable (skipped on request): " in unchecked
    assert re.search("ops with no kernel checked: .*gather", unchecked)
    # A model that does not load is an error, after the report on the machine.
    assert result.returncode == 1 and "config.json" in result.stderr.splitlines()[-1]
