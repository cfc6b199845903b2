import re

import pytest

from ..voices import cli


@pytest.mark.parametrize(
    ("paper", "row", "n_plots"), [("thesis", "Structural MAP", 9), ("isip", "SVM, linear", 0)]
)
def test_a_papers_experiments_run_on_a_users_corpus(
    small_corpus, few_trials, tmp_path, paper, row, n_plots
):
    done = cli(
        "experiments", small_corpus, few_trials, "--paper", paper, "--quick", "--report", tmp_path
    )
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "index.html").read_text()
    assert page.count("<svg") == n_plots
    assert float(re.search(f"<td>{row}</td><td>(.*?)</td>", page)[1]) < 35
