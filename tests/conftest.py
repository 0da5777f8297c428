import os

import pytest
from hypothesis import HealthCheck, Phase, settings
from tables import messy, written
from warehouses import WAREHOUSES

import frametree as ft
from frametree.runtime.compiled.kernels import always_compiling

# Seeded, and with no deadline, since the first call of a kernel compiles it.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure takes minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """Small tables would otherwise run as plain Python, which tests/compiled covers."""
    with always_compiling():
        if os.environ.get("PYTEST_XDIST_WORKER") == "gw1":
            compile_for_classes()
        yield


def compile_for_classes():
    """Compile other growers while the first worker compiles the one for squared error.

    With a cold cache both would start on that one. Now each finds the other's on disk.
    """
    for criterion in ("gini", "entropy"):
        ft.fit(messy(0, target=2), "y", criterion=criterion, prune=None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that is given a warehouse as its dialect belongs to `make test-engines`."""
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        if (engine := given.get("dialect", given.get("route"))) in list(WAREHOUSES):
            item.add_marker(pytest.mark.engines)
            item.add_marker(pytest.mark.xdist_group(engine))


@pytest.fixture
def read(tmp_path):
    """`read_text`, for text that is first written to data.csv."""
    return lambda text, **options: ft.read_text(written(tmp_path, "data.csv", text), **options)


@pytest.fixture
def local_mlflow(tmp_path, monkeypatch):
    """A store in a temporary folder, and no telemetry. Import mlflow only after this."""
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")  # a database needs more packages
