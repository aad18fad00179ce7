"""In a sanitizer build, runs the Python package's tests in an interpreter with that sanitizer."""
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, SANITIZED

TEST_FILES = sorted((Path(__file__).parent / "python").glob("test_*.py"))
assert TEST_FILES, "an empty parameter list would skip the test"


@pytest.mark.skipif(not SANITIZED, reason="a plain build runs those tests directly")
@pytest.mark.parametrize("path", TEST_FILES, ids=lambda path: path.stem)
def test_package_under_the_sanitizer(path):
    process = subprocess.run([
        BUILD / "tests" / "sanitized_python", "-m", "pytest", "-q", "--capture=sys", path
    ], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
