"""The cloud tests run in a network namespace that has only loopback. These tests list interfaces and send nothing."""

import json
import os
import shutil
import subprocess
from pathlib import Path

ISOLATE_SCRIPT = Path(__file__).parents[2] / "scripts/isolate"
# A new namespace can also have disabled tunnel devices, such as `sit0`.
LIST_ENABLED_INTERFACES = ["ip", "-json", "link", "show", "up"]
WARNING = "without network isolation"


def run_command(*command: str | Path, path_prefix: str = "") -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"PATH": f"{path_prefix}{os.environ['PATH']}:/usr/sbin:/sbin"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def parse_interface_names(output: str) -> list[str]:
    # `ip` prints an empty object for each interface that it filters out.
    return [interface["ifname"] for interface in json.loads(output) if interface]


def can_create_namespace() -> bool:
    if shutil.which("unshare") is None:
        return False
    commands = [["unshare", "--net", "true"], ["unshare", "--map-root-user", "--net", "true"]]
    return any(run_command(*command).returncode == 0 for command in commands)


def test_cloud_tests_have_only_loopback() -> None:
    assert "SILT_TEST_S3" in os.environ, "run the tests with `python scripts/emulators.py`"
    if can_create_namespace():
        assert parse_interface_names(run_command(*LIST_ENABLED_INTERFACES).stdout) == ["lo"]
    else:
        assert WARNING in run_command(ISOLATE_SCRIPT, "true").stderr


def test_isolate_enters_a_new_namespace_or_warns() -> None:
    result = run_command(ISOLATE_SCRIPT, "readlink", "/proc/self/ns/net")
    assert result.returncode == 0, result.stderr
    is_new_namespace = result.stdout.strip() != os.readlink("/proc/self/ns/net")
    assert is_new_namespace == can_create_namespace()
    assert (WARNING in result.stderr) == (not is_new_namespace)


def test_isolate_warns_and_runs_the_command_if_unshare_fails(tmp_path: Path) -> None:
    failing_unshare = tmp_path / "unshare"
    failing_unshare.write_text("#!/bin/sh\necho 'Operation not permitted' >&2\nexit 1\n")
    failing_unshare.chmod(0o755)
    result = run_command(ISOLATE_SCRIPT, "sh", "-c", "exit 7", path_prefix=f"{tmp_path}:")
    assert result.returncode == 7
    assert WARNING in result.stderr
    assert "Operation not permitted" in result.stderr
