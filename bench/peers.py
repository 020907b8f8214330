"""The engines that silt is compared with. Each receives the schema, and is timed after its imports.

A peer only converts the files to Snappy Parquet: no file tracking, no Delta commit, no fsync.
`peers.py PEER FORMAT SOURCE_DIRECTORY SCHEMA_FILE OUTPUT_DIRECTORY` runs one and prints the elapsed seconds.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

Job = Callable[[], object]


def create_duckdb_job(file_format: str, source: Path, schema: pa.Schema, output_directory: Path) -> Job:
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
    empty_relation = connection.from_arrow(schema.empty_table())
    columns = {
        name: str(data_type).removesuffix(" WITH TIME ZONE")
        for name, data_type in zip(empty_relation.columns, empty_relation.types, strict=True)
    }
    scan = {
        "csv": f"read_csv('{source}/*', header=true, auto_detect=false, quote='\"', escape='\"', columns={columns})",
        "json": f"read_json('{source}/*', format='newline_delimited', columns={columns})",
        "parquet": f"read_parquet('{source}/*')",
    }[file_format]
    options = "FORMAT parquet, COMPRESSION snappy, PER_THREAD_OUTPUT"
    return lambda: connection.execute(f"COPY (FROM {scan}) TO '{output_directory}' ({options})")


def create_polars_job(file_format: str, source: Path | str, schema: pa.Schema, output_directory: Path | str) -> Job:
    import polars as pl

    # Polars is several times faster with an explicit timestamp format.
    polars_schema = pl.DataFrame(schema.empty_table()).schema
    timestamp_columns = [name for name, data_type in polars_schema.items() if data_type == pl.Datetime]
    read_schema = dict(polars_schema) | dict.fromkeys(timestamp_columns, pl.String)
    conversions = [pl.col(name).str.to_datetime("%Y-%m-%dT%H:%M:%SZ", cache=False) for name in timestamp_columns]
    scan_files = {
        "csv": lambda: pl.scan_csv(f"{source}/*", schema=read_schema).with_columns(conversions),
        "json": lambda: pl.scan_ndjson(f"{source}/*", schema=read_schema).with_columns(conversions),
        "parquet": lambda: pl.scan_parquet(f"{source}/*"),
        "avro": lambda: pl.concat(map(pl.read_avro, sorted(Path(source).iterdir()))).lazy(),
    }[file_format]
    return lambda: scan_files().sink_parquet(f"{output_directory}/0.parquet", compression="snappy")


def format_clickhouse_type(data_type: pa.DataType) -> str:
    if pa.types.is_struct(data_type):
        fields = ", ".join(f"{field.name} {format_clickhouse_type(field.type)}" for field in data_type)
        return f"Tuple({fields})"
    if pa.types.is_list(data_type):
        return f"Array({format_clickhouse_type(data_type.value_type)})"
    if pa.types.is_timestamp(data_type):
        return "Nullable(DateTime64(6, \\'UTC\\'))"
    if pa.types.is_decimal(data_type):
        return f"Nullable(Decimal({data_type.precision}, {data_type.scale}))"
    type_names = {"double": "Float64", "date32[day]": "Date32"}
    return f"Nullable({type_names.get(str(data_type), str(data_type).capitalize())})"


def create_clickhouse_job(file_format: str, source: Path, schema: pa.Schema, output_directory: Path) -> Job:
    import chdb.session

    session = chdb.session.Session()
    session.query("SELECT 1")
    format_name = {"csv": "CSVWithNames", "json": "JSONEachRow"}.get(file_format, file_format)
    columns = ", ".join(f"{field.name} {format_clickhouse_type(field.type)}" for field in schema)
    return lambda: session.query(
        f"INSERT INTO FUNCTION file('{output_directory}/0.parquet', Parquet)"
        f" SELECT * FROM file('{source}/*', {format_name}, '{columns}') SETTINGS"
        " output_format_parquet_compression_method='snappy', date_time_input_format='best_effort',"
        " output_format_parquet_write_bloom_filter=0"
    )


def create_pyarrow_job(file_format: str, source: Path, schema: pa.Schema, output_directory: Path) -> Job:
    from concurrent.futures import ThreadPoolExecutor

    from pyarrow import csv, json, orc, parquet

    convert_options = csv.ConvertOptions(column_types=schema, strings_can_be_null=True)
    read_file = {
        "csv": lambda path: csv.read_csv(path, convert_options=convert_options),
        "json": lambda path: json.read_json(path, None, json.ParseOptions(explicit_schema=schema)),
        "parquet": parquet.read_table,
        "orc": orc.read_table,
    }[file_format]

    def convert_files(paths: list[Path]) -> None:
        table = pa.concat_tables(map(read_file, paths)).combine_chunks()
        parquet.write_table(table, output_directory / f"{paths[0].name}.parquet", compression="snappy")

    def convert_source() -> None:
        paths = sorted(source.iterdir())
        group_count = min(8, len(paths))
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(convert_files, [paths[index::group_count] for index in range(group_count)]))

    return convert_source


class Peer(NamedTuple):
    create_job: Callable[[str, Path, pa.Schema, Path], Job]
    file_formats: set[str]


PEERS = {
    "duckdb": Peer(create_duckdb_job, {"csv", "json", "parquet"}),
    "polars": Peer(create_polars_job, {"csv", "json", "parquet", "avro"}),
    "clickhouse": Peer(create_clickhouse_job, {"csv", "json", "parquet", "orc", "avro"}),
    "pyarrow": Peer(create_pyarrow_job, {"csv", "json", "parquet", "orc"}),
}


def main(peer_name: str, file_format: str, source: str, schema_file: str, output_directory: str) -> None:
    schema = pa.ipc.read_schema(pa.py_buffer(Path(schema_file).read_bytes()))
    run_job = PEERS[peer_name].create_job(file_format, Path(source), schema, Path(output_directory))
    start_time = time.perf_counter()
    run_job()
    print(time.perf_counter() - start_time)


if __name__ == "__main__":
    main(*sys.argv[1:])
