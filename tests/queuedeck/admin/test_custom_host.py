import json
import subprocess
import sys

from tests.support import ROOT


def test_a_custom_user_model_and_admin_site(redis_url, prefix, connection, queue):
    queue.add("n")
    connection.queue("hidden").add("n")
    command = [sys.executable, "-m", "tests.queuedeck.admin.custom_host", redis_url, prefix]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "statuses": [200] * 6,
        "actor": "ops@example.com",
        "metrics": ["jobs"],
        "health": 200,
    }
    assert queue.is_paused()
