import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """Public data. Without it a test skips, unless KINTEG_REQUIRE_DATA is set."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("KINTEG_REQUIRE_DATA") else pytest.skip)(
            f"no public data in {DATA}"
        )
    return DATA
