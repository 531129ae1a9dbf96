import torch

from benchmarks import gpu_check


def test_every_step_runs_on_a_cpu_and_goes_into_one_report(tmp_path):
    assert gpu_check.check(tmp_path / "report.md", torch.device("cpu"))
    report = (tmp_path / "report.md").read_text()
    assert all(words in report for words in ("nothing was graphed", "40 evaluations", "after step 20", "48 of 48"))
    assert report.count("D-FINE-M") == 2 and str(tmp_path) not in report
