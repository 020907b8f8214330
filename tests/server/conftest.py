import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from server_harness import SdkClient, SiltInstance

# The SDK must connect to the test's server, regardless of the caller's Databricks and proxy settings.
for variable_name in [name for name in os.environ if name.startswith("DATABRICKS_")]:
    del os.environ[variable_name]
os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"127.0.0.1,{os.environ.get('NO_PROXY', '')}".rstrip(",")


@pytest.fixture
def instance(tmp_path: Path) -> Iterator[SiltInstance]:
    """The server is not started. `ana`, but not `bob`, can access the volume `landing` (`in/`) and the table `t`."""
    silt = SiltInstance(tmp_path.resolve())
    silt.run_sql(f"""
        CREATE USER ana; CREATE USER bob;
        CREATE EXTERNAL VOLUME landing LOCATION '{silt.root}/in';
        CREATE TABLE t (id BIGINT, name STRING);
        GRANT USE CATALOG, USE SCHEMA ON CATALOG main TO `account users`;
        GRANT CREATE TABLE, CREATE VOLUME ON SCHEMA default TO ana;
        GRANT READ VOLUME, WRITE VOLUME ON VOLUME landing TO ana;
        GRANT SELECT, MODIFY ON t TO ana""")
    yield silt
    silt.kill_server()


@pytest.fixture
def server(instance: SiltInstance) -> SiltInstance:
    """`instance`, with its server running."""
    instance.start_server()
    return instance


@pytest.fixture
def ana(server: SiltInstance) -> SdkClient:
    """A client that is authenticated as `ana`."""
    return server.create_client("ana")
