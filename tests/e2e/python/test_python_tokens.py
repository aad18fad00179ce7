"""Tokens and their quotas, through the Python client."""
from datetime import UTC, datetime, timedelta

import pytest

import farpool


def test_token_is_created_limited_listed_and_revoked(server):
    with farpool.Client(server.ipc_url) as admin:
        token = admin.create_token("team", "caller", functions=["sleep"], max_running=1,
                                   max_store="1MiB", expires=timedelta(days=1))
        with farpool.Client(server.url, token=token) as team:
            with pytest.raises(farpool.Denied, match="--functions"):
                team.call("echo", b"x")
            handle = team.submit("sleep", b"3600000").handle
            admin.update_token("team", functions=None, max_running=None, max_priority=-1)
        info = next(each for each in admin.tokens() if each.name == "team")
        assert info[2:9] == ("caller", None, None, None, None, 1 << 20, -1)
        assert info.expires > datetime.now(UTC) + timedelta(hours=23)
        assert info.running + info.queued == 1
        with pytest.raises(farpool.Invalid, match="max-threads"):
            admin.update_token("team", max_threads=1)
        admin.revoke_token("team", cancel_tasks=True)
        server.cli.wait_for_state(handle, "cancelled")
