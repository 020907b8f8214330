"""Run the comparison of race.py on other data shapes: `shapes.py --bin SILT [WORKLOAD ...]`."""

import json
import random
import sys
from pathlib import Path

import race
from workloads import EVENTS, TRIPS, Dataset, Workload, prepare_source_directory

COLUMN_TEMPLATES = [
    ("r(i + {offset}, 1, 100000)", "BIGINT"),
    ("r(i + {offset}, 2, 100000) / 100", "DOUBLE"),
    ("'v' || r(i + {offset}, 3, 50)", "STRING"),
]


def build_wide_dataset(column_count: int, rows_per_value: int) -> Dataset:
    """Return columns that cycle through three types. In each, one row in `rows_per_value` is not NULL."""
    expressions = ["i AS id"]
    columns = ["id BIGINT"]
    for index in range(column_count):
        template, data_type = COLUMN_TEMPLATES[index % len(COLUMN_TEMPLATES)]
        value = template.format(offset=index * 7919)
        expressions.append(f"CASE WHEN r(i * 7 + {index}, 4, {rows_per_value}) = 0 THEN {value} END AS c{index}")
        columns.append(f"c{index} {data_type}")
    return Dataset(", ".join(expressions), ", ".join(columns))


PROSE = Dataset(
    select_list="""i AS id, array_to_string(list_transform(range(20 + r(i, 1, 60)), lambda n:
        ['größe', 'naïve,', '"quoted"', '東京', 'delivery', 'привет', 'order', 'was', 'late.', 'é']
        [1 + r(i + n * 977, 2, 10)] || r(i + n * 31, 3, 40)), ' ') AS body""",
    columns="id BIGINT, body STRING",
)

DOUBLES = Dataset(
    select_list="i AS id, " + ", ".join(f"r(i, {n}, 9007199254740881) / 9007199254740.881 AS x{n}" for n in range(8)),
    columns="id BIGINT, " + ", ".join(f"x{n} DOUBLE" for n in range(8)),
)

ORDERS = Dataset(
    select_list="""i AS id, {'name': 'user ' || r(i, 1, 9000),
        'geo': {'lat': r(i, 2, 90000) / 1000, 'city': 'c' || r(i, 3, 99)}} AS buyer,
        list_transform(range(1 + r(i, 4, 5)), lambda n: {'sku': 'sku-' || r(i + n, 5, 20000),
        'qty': r(i + n, 6, 9), 'price': r(i + n, 7, 9000) / 100}) AS lines""",
    columns="""id BIGINT, buyer STRUCT<name: STRING, geo: STRUCT<lat: DOUBLE, city: STRING>>,
        lines ARRAY<STRUCT<sku: STRING, qty: BIGINT, price: DOUBLE>>""",
)

SHAPE_WORKLOADS = [
    Workload("wide-csv", build_wide_dataset(300, 1), "csv", file_count=4, rows_per_file=30_000),
    Workload("sparse-csv", build_wide_dataset(120, 20), "csv", file_count=4, rows_per_file=150_000),
    Workload("prose-csv", PROSE, "csv", file_count=4, rows_per_file=100_000),
    Workload("doubles-csv", DOUBLES, "csv", file_count=4, rows_per_file=400_000),
    Workload("deep-json", ORDERS, "json", file_count=4, rows_per_file=250_000),
    Workload("shuffled-json", ORDERS, "json", file_count=4, rows_per_file=250_000),
    Workload("nested-parquet", ORDERS, "parquet", file_count=4, rows_per_file=600_000),
    Workload("tiny-parquet", EVENTS, "parquet", file_count=5000, rows_per_file=20),
    Workload("one-gzip", TRIPS, "csv.gz", file_count=1, rows_per_file=1_600_000),
]


def prepare_shuffled_source(workload: Workload, cache_directory: Path) -> Path:
    """Return the workload's directory. For `shuffled-json`, first shuffle the keys of each object."""
    directory = prepare_source_directory(workload, cache_directory)
    marker_path = cache_directory / f"{workload.name}.done"
    if workload.name == "shuffled-json" and not marker_path.exists():
        rng = random.Random(1)
        decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: dict(rng.sample(pairs, len(pairs))))
        for path in sorted(directory.iterdir()):
            rows = map(decoder.decode, path.read_text().splitlines())
            path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))
        marker_path.touch()
    return directory


if __name__ == "__main__":
    sys.exit(race.main(SHAPE_WORKLOADS, prepare_shuffled_source))
