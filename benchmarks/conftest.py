import pytest

from benchmarks import data, report
from benchmarks.run import is_held_to_avx2


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="small inputs: checks, but says little")
    parser.addoption("--avx2", action="store_true", help="only the races with a target on AVX2")
    parser.addoption("--locomo", help="an .npz of LoCoMo embeddings, in place of generated ones")
    parser.addoption("--memora", help="an .npz of Memora embeddings, likewise")
    parser.addoption("--faiss-cache", help="a folder that keeps faiss's indexes between runs")
    parser.addoption("--ratios", help="append the table of ratios to this file")


def pytest_configure(config):
    config.addinivalue_line("markers", "avx2: is also run with everything held to AVX2")
    if config.getoption("avx2"):
        if not is_held_to_avx2():
            raise pytest.UsageError("--avx2 needs the settings that benchmarks/run.py makes")
        config.option.markexpr = "avx2"
    data.locomo_path = config.getoption("locomo")
    data.memora_path = config.getoption("memora")
    data.faiss_cache = config.getoption("faiss_cache")


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    table = report.table(config._benchmarksession.benchmarks)
    terminalreporter.write_line(table)
    if path := config.getoption("ratios"):
        with open(path, "a", encoding="utf-8") as file:  # noqa: PTH123
            print(table, file=file)


def pytest_benchmark_group_stats():
    """Leave out pytest-benchmark's own tables, one for each race."""
    return []
