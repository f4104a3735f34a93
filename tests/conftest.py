import os

from hypothesis import HealthCheck, settings

os.environ.setdefault("RUSTICL_ENABLE", "llvmpipe")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
