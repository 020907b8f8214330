"""Checks that a test names every documented option and error class."""

import re
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TEST_FILE_GLOBS = ["tests/**/*.py", "tests/**/*.yaml", "crates/*/tests/**/*.rs", "crates/*/tests/**/*.tsv"]
COMMENT_LINE = re.compile(r"^\s*(#|//).*", re.MULTILINE)


@cache
def read_test_sources() -> str:
    """Return the source of every other test, including Rust unit tests, without comment lines."""
    paths = [path for pattern in TEST_FILE_GLOBS for path in ROOT.glob(pattern) if path != Path(__file__).resolve()]
    sources = [path.read_text(encoding="utf-8") for path in paths]
    for path in ROOT.glob("crates/*/src/**/*.rs"):
        source = path.read_text(encoding="utf-8")
        is_test_module = path.name == "tests.rs"
        sources.append(source if is_test_module else source.partition("#[cfg(test)]\nmod tests {")[2])
    return COMMENT_LINE.sub("", "\n".join(sources))


def list_documented_names(page_name: str) -> list[str]:
    """Return the names in the first column of every table on the page `docs/<page_name>`."""
    page = (ROOT / "docs" / page_name).read_text(encoding="utf-8")
    first_cells = re.findall(r"^\| (`[^|]+)\|", page, re.MULTILINE)
    return [name for cell in first_cells for name in re.findall(r"`([^`]+)`", cell)]


def is_option_used(name: str, source: str) -> bool:
    """Return whether `source` gives the option a value. A bare word such as `region` does not count."""
    # A name that ends in a dot is a prefix, which a key follows.
    key = re.escape(name) + (r"\w+" if name.endswith(".") else "")
    quoted_key = rf"""["'](cloudFiles\.)?{key}["']\s*[=:,]"""
    assignment = rf"(?<!\w){key}(=[^=]| =>)"
    return re.search(f"{quoted_key}|{assignment}", source) is not None


def is_error_class_named(name: str, source: str) -> bool:
    """Return whether `source` contains `name` other than as part of a longer class name."""
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w|\.[A-Z])", source) is not None


def test_every_option_is_used_by_a_test() -> None:
    options = list_documented_names("options.md")
    assert {"sep", "delimiter", "cleanSource.moveDestination", "queueUrl"} <= set(options)
    assert [name for name in options if not is_option_used(name, read_test_sources())] == []


def test_every_error_class_is_named_by_a_test() -> None:
    error_classes = list_documented_names("errors.md")
    assert {"CAST_OVERFLOW", "INVALID_PARAMETER_VALUE.LOCATION_OVERLAP"} <= set(error_classes)
    assert [name for name in error_classes if not is_error_class_named(name, read_test_sources())] == []


def test_partial_matches_do_not_count() -> None:
    assert is_option_used("quote", "FORMAT_OPTIONS ('quote' = '~')")
    assert not is_option_used("quote", "a quote in the header")
    assert not is_option_used("quote", "-o unquote=true")
    assert is_error_class_named("INVALID_PARAMETER_VALUE", "error: [INVALID_PARAMETER_VALUE]")
    assert not is_error_class_named("INVALID_PARAMETER_VALUE", "INVALID_PARAMETER_VALUE.LOCATION_OVERLAP")
    assert not is_error_class_named("INVALID_ARRAY_INDEX", "INVALID_ARRAY_INDEX_IN_ELEMENT_AT")
