import gc
import os

from hypothesis import HealthCheck, settings

# Tests run in several processes, which would otherwise each start a BLAS thread for every core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The libraries' objects live for the whole run, so the garbage collector need not visit them again and again."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 50)
