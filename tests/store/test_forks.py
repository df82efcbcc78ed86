import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.server import plausible_summary
from tests.support.slow import slow_after
from tests.support.systems import needs_posix


@pytest.mark.parametrize(
    "program",
    slow_after(
        4,
        [
            "blocking",
            "awaited",
            "same_session_in_both",
            "parent_closes_first",
            "beside_a_writer",
            "during_a_compaction",
        ],
    ),
)
@needs_posix("fork")
@pytest.mark.slow
def test_parent_and_child_both_work_after_a_fork(program, tmp_path, location, server, run):
    def slowly(request):
        time.sleep(0.3)
        return plausible_summary(request)

    server.on_summary = slowly
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-m", "tests.store.forking", program]
    done = subprocess.run(
        [*command, location, server.url],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=90,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert run("doctor").code == 0
