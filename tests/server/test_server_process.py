"""Startup, TLS, the health check and metrics."""

import subprocess

import pytest
import requests
from server_harness import VOLUME_PATH


def test_metrics_require_a_token_and_health_check_does_not(server, ana):
    assert server.url.startswith("http://127.0.0.1:")
    assert requests.get(f"{server.url}/healthz").status_code == 200
    assert requests.get(f"{server.url}/metrics").status_code == 401
    server.write_file("in/a.csv", "id,name\n1,a\n2,b\n")
    ana.execute_sql(f"COPY INTO t FROM '{VOLUME_PATH}' FILEFORMAT = CSV")
    response = requests.get(f"{server.url}/metrics", headers=ana.config.authenticate())
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    lines = response.text.splitlines()
    assert {"silt_loaded_rows_total 2", 'silt_statements_total{state="SUCCEEDED"} 1'} <= set(lines)
    assert "# TYPE silt_statements_running gauge" in lines


def test_tls_server_accepts_only_https(instance, monkeypatch):
    openssl_arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    subject_arguments = ["-subj", "/CN=silt", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        ["openssl", *openssl_arguments.split(), *subject_arguments], cwd=instance.root, check=True, capture_output=True
    )
    assert "cannot set up TLS" in instance.run_failing_command(
        "serve", "--tls-cert", "cert.pem", "--tls-key", "cert.pem"
    )
    instance.start_server("--tls-cert", "cert.pem", "--tls-key", "key.pem")
    with pytest.raises(requests.ConnectionError):
        requests.get(instance.url.replace("https:", "http:") + "/healthz")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(instance.root / "cert.pem"))
    assert instance.create_client().execute_sql("SELECT current_user()") == [["ana"]]
    assert instance.stop_server() == 0


def test_startup_errors_report_their_cause(server):
    assert "cannot listen" in server.run_failing_command("serve", "--port", server.url.rsplit(":", 1)[1])
    assert "only the admin" in server.run_failing_command("--as", "ana", "serve", "--port", "0")
    assert server.run_unchecked("serve", "--tls-cert", "cert.pem").returncode == 2
