"""Runs `ray_cases.py` in network and PID namespaces, and reports each of its tests separately.

The namespaces restrict Ray to loopback, and terminate all of its processes when the run ends. The selected tests share
one pytest subprocess, so that the cluster starts only once.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

import silt

CASES_PATH = Path(__file__).with_name("ray_cases.py")
# Read from the source, so that Ray is never imported outside the namespaces.
CASE_NAMES = re.findall(r"^def (test_\w+)", CASES_PATH.read_text(), re.MULTILINE)
# Ray workers import the same package as the tests.
PACKAGE_PARENT = Path(silt.__file__).parents[1]
UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
TIMEOUT_SECONDS = 600


@pytest.fixture(scope="module")
def junit_report(request) -> ElementTree.Element:
    """Run the selected cases, and return their JUnit XML report."""
    selected_names = [item.callspec.params["case_name"] for item in request.session.items if item.path == request.path]
    # Ray's Unix socket paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray") as home_directory:
        # Without this file and these variables, Ray queries the cloud metadata services.
        Path(home_directory, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        environment = os.environ | {
            "HOME": home_directory,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(PACKAGE_PARENT), os.environ.get("PYTHONPATH")])),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_TMPDIR": home_directory,
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        report_path = Path(home_directory, "report.xml")
        pytest_command = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--basetemp={home_directory}/cases"]
        pytest_command += [f"--junitxml={report_path}", *(f"{CASES_PATH}::{name}" for name in selected_names)]
        command = [*UNSHARE_COMMAND, "sh", "-c", 'ip link set lo up && "$@"', "sh", *pytest_command]
        process = subprocess.run(command, env=environment, cwd=home_directory, timeout=TIMEOUT_SECONDS)
        assert report_path.exists(), f"pytest exited with status {process.returncode} and wrote no report"
        assert process.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        return ElementTree.parse(report_path).getroot()


@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_ray_case(junit_report, case_name):
    # A parametrized case has one element for each parameter value.
    results = [result for result in junit_report.iter("testcase") if result.get("name").partition("[")[0] == case_name]
    assert results, f"{case_name} did not run"
    for result in results:
        for outcome in result:
            if outcome.tag in ("failure", "error", "skipped"):
                pytest.fail(f"{result.get('name')}: {outcome.tag}\n{outcome.text}", pytrace=False)
