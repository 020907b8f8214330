"""Runs a command with emulators of S3, Azure and Google Cloud.

    python scripts/emulators.py COMMAND...
    python scripts/emulators.py --install

Missing emulators are installed under `~/.cache/silt/emulators`. The emulators and the command then run in a network
namespace that has only loopback (see `scripts/isolate`). The command inherits none of the caller's cloud settings: each
cloud's standard variables point to an emulator, and `SILT_TEST_*` hold the endpoints (see `create_environment`).
"""

import asyncio
import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mocks.azure_management import Management
from mocks.gcs import Storage
from mocks.proxy import proxy_maker
from mocks.pubsub import PubSub
from mocks.server import LOOPBACK, Handler, fetch, serve

CACHE_DIRECTORY = Path.home() / ".cache" / "silt" / "emulators"
MOTO_DIRECTORY = CACHE_DIRECTORY / "moto"
AZURITE_DIRECTORY = CACHE_DIRECTORY / "azurite"
SEAWEEDFS_DIRECTORY = CACHE_DIRECTORY / "seaweedfs"
MOTO_PACKAGE = "moto[server]~=5.2"
AZURITE_PACKAGE = "azurite@3"
AZURE_ACCOUNT = "devstoreaccount1"
AZURE_KEY = "dGVzdA=="
CLOUD_VARIABLE_PREFIXES = (
    "AWS_",
    "AZURE_",
    "GOOGLE_",
    "GCE_",
    "STORAGE_EMULATOR",
    "PUBSUB_",
    "IDENTITY_",
    "SERVICE_ACCOUNT",
)
STARTUP_TIMEOUT_SECONDS = 180
POLL_INTERVAL_SECONDS = 0.05
#: The first argument with which this script runs itself inside `scripts/isolate`.
ISOLATED_FLAG = "--isolated"


@dataclass
class Emulator:
    command: list[str]
    ports: list[int]


@dataclass
class Endpoints:
    s3: str
    azure_blob: str
    azure_queue: str
    azure_management: str
    gcs: str
    pubsub: str
    proxy: str


def install_package(package: str, directory: Path, commands: list[list[str | Path]]) -> None:
    """Run `commands`, unless the marker file in `directory` shows that they have installed `package`."""
    marker = directory / "installed"
    if marker.exists() and marker.read_text() == package:
        return
    print(f"installing {package}", file=sys.stderr)
    for command in commands:
        subprocess.run(command, check=True, stdout=sys.stderr)
    marker.write_text(package)


def find_seaweedfs() -> str | None:
    return shutil.which(SEAWEEDFS_DIRECTORY / "bin/weed") or shutil.which("weed")


def install_seaweedfs() -> None:
    installer = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if installer is None:
        print("warning: SeaweedFS is missing: put weed, micromamba, mamba or conda on PATH", file=sys.stderr)
        return
    print("installing seaweedfs", file=sys.stderr)
    channel_arguments = ["--override-channels", "--channel", "conda-forge"]
    command = [installer, "create", "--quiet", "--yes", "--prefix", SEAWEEDFS_DIRECTORY, *channel_arguments]
    subprocess.run([*command, "seaweedfs"], check=True, stdout=sys.stderr)


def install_emulators() -> None:
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with (CACHE_DIRECTORY / "lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        venv_command = [sys.executable, "-m", "venv", MOTO_DIRECTORY]
        pip_command = [MOTO_DIRECTORY / "bin/pip", "install", "--quiet", MOTO_PACKAGE]
        install_package(MOTO_PACKAGE, MOTO_DIRECTORY, [venv_command, pip_command])
        npm_command = ["npm", "install", "--prefix", AZURITE_DIRECTORY, "--no-audit", "--no-fund", AZURITE_PACKAGE]
        install_package(AZURITE_PACKAGE, AZURITE_DIRECTORY, [npm_command])
        if find_seaweedfs() is None:
            install_seaweedfs()


def find_pubsub_jar() -> Path | None:
    """Return the Pub/Sub emulator of the Google Cloud CLI, if it is installed and `SILT_MOCK_PUBSUB` is not set."""
    if os.environ.get("SILT_MOCK_PUBSUB") or not shutil.which("java"):
        return None
    sdk_directories = [Path("/usr/lib/google-cloud-sdk")]
    if gcloud := shutil.which("gcloud"):
        sdk_directories.append(Path(gcloud).resolve().parents[1])
    jars = (jar for directory in sdk_directories for jar in directory.glob("platform/pubsub-emulator/lib/*-all.jar"))
    return next(jars, None)


def find_free_ports(port_count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(port_count)]


def format_url(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextlib.contextmanager
def start_emulators(emulators: list[Emulator], environment: dict[str, str]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        working_directory = stack.enter_context(tempfile.TemporaryDirectory())
        started = []
        for emulator in emulators:
            log = stack.enter_context(tempfile.TemporaryFile("a+"))
            process = subprocess.Popen(emulator.command, cwd=working_directory, env=environment, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
            started.append((emulator, process, log))
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        for emulator, process, log in started:
            while not all(map(is_listening, emulator.ports)):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{emulator.command[0]} is not listening on ports {emulator.ports}:\n{log.read()}")
                time.sleep(POLL_INTERVAL_SECONDS)
        yield


def create_environment(endpoints: Endpoints) -> dict[str, str]:
    blob_url = f"{endpoints.azure_blob}/{AZURE_ACCOUNT}"
    queue_url = f"{endpoints.azure_queue}/{AZURE_ACCOUNT}"
    connection_string = (
        f"DefaultEndpointsProtocol=http;AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};"
        f"BlobEndpoint={blob_url};QueueEndpoint={queue_url}"
    )
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(CLOUD_VARIABLE_PREFIXES)},
        **dict.fromkeys(["NO_PROXY", "no_proxy"], f"{LOOPBACK},{os.environ.get('NO_PROXY', '')}".rstrip(",")),
        "SILT_TEST_S3": endpoints.s3,
        "SILT_TEST_AZURE_BLOB": blob_url,
        "SILT_TEST_AZURE_QUEUE": queue_url,
        "SILT_TEST_AZURE_ACCOUNT": AZURE_ACCOUNT,
        "SILT_TEST_AZURE_KEY": AZURE_KEY,
        "SILT_TEST_AZURE_MANAGEMENT": endpoints.azure_management,
        "SILT_TEST_GCS": endpoints.gcs,
        "SILT_TEST_PUBSUB": endpoints.pubsub,
        "SILT_TEST_PROXY": endpoints.proxy,
        "SILT_TEST_SEAWEEDFS_BIN": find_seaweedfs() or "",
        "AWS_ENDPOINT_URL": endpoints.s3,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AZURE_STORAGE_CONNECTION_STRING": connection_string,
        # These two also route a URL with another account name to the emulator.
        "AZURE_STORAGE_ENDPOINT": blob_url,
        "AZURE_STORAGE_KEY": AZURE_KEY,
        "AZURE_AUTHORITY_HOST": endpoints.azure_management,
        "AZURE_RESOURCE_MANAGER_URL": endpoints.azure_management,
        "AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}",
        "STORAGE_EMULATOR_HOST": endpoints.gcs,
        "PUBSUB_EMULATOR_HOST": endpoints.pubsub.removeprefix("http://"),
        "GOOGLE_CLOUD_PROJECT": "silt-test",
    }


def configure_moto(port: int) -> Emulator:
    return Emulator([str(MOTO_DIRECTORY / "bin/moto_server"), "-H", LOOPBACK, "-p", str(port)], [port])


def configure_azurite(blob_port: int, queue_port: int) -> Emulator:
    command = [str(AZURITE_DIRECTORY / "node_modules/.bin/azurite")]
    command += [f"--blobPort={blob_port}", f"--queuePort={queue_port}", "--tablePort=0"]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    return Emulator(command, [blob_port, queue_port])


def configure_pubsub(jar: Path, port: int) -> Emulator:
    return Emulator(["java", "-jar", str(jar), f"--host={LOOPBACK}", f"--port={port}"], [port])


async def run_with_emulators(command: list[str]) -> int:
    """Run `command`, and return its exit status as a shell reports it."""
    # The mocks bind their ports first, so that they cannot take a port that is chosen for an emulator.
    proxy_targets: dict[str, Handler] = {}
    pubsub_handler = PubSub().handle
    gcs_mock = Storage(pubsub_handler)
    gcs_url = await serve(gcs_mock.handle)
    management_url = await serve(Management().handle)
    proxy_url = await serve(proxy_maker(proxy_targets))
    pubsub_url = await serve(pubsub_handler)

    s3_port, blob_port, queue_port, pubsub_port = find_free_ports(4)
    emulators = [configure_moto(s3_port), configure_azurite(blob_port, queue_port)]
    if pubsub_jar := find_pubsub_jar():
        emulators.append(configure_pubsub(pubsub_jar, pubsub_port))
        pubsub_url = format_url(pubsub_port)
        gcs_mock.pubsub = partial(fetch, pubsub_url)
    else:
        print("note: using a mock instead of Google's Pub/Sub emulator", file=sys.stderr)

    endpoints = Endpoints(
        s3=format_url(s3_port),
        azure_blob=format_url(blob_port),
        azure_queue=format_url(queue_port),
        azure_management=management_url,
        gcs=gcs_url,
        pubsub=pubsub_url,
        proxy=proxy_url,
    )
    proxy_targets.update(
        s3=partial(fetch, endpoints.s3), azure=partial(fetch, endpoints.azure_blob), gcs=gcs_mock.handle
    )
    environment = create_environment(endpoints)
    with start_emulators(emulators, environment):
        child = await asyncio.create_subprocess_exec(*command, env=environment)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, child.send_signal, signal_number)
        return_code = await child.wait()
    return return_code if return_code >= 0 else 128 - return_code


def main() -> int:
    arguments = sys.argv[1:]
    if not arguments:
        print(__doc__, file=sys.stderr)
        return 2
    if arguments[0] == ISOLATED_FLAG:
        return asyncio.run(run_with_emulators(arguments[1:]))
    install_emulators()
    if arguments == ["--install"]:
        return 0
    isolate_script = Path(__file__).with_name("isolate")
    os.execvp("bash", ["bash", isolate_script, sys.executable, __file__, ISOLATED_FLAG, *arguments])


if __name__ == "__main__":
    sys.exit(main())
