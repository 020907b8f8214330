"""Runs the manual's examples, and checks its links.

Only blocks marked `console` are run. A command starts with `$ `, and continues while a quote is open or a line ends in
a backslash. The lines below it are its standard output and standard error, followed by `[exit N]` if it fails. The
commands of a page share one working directory, which initially contains `examples/` and is displayed as `/data`.

With SILT_UPDATE_DOCS=1, the output in the pages is rewritten instead of checked.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
MANUAL_PAGES = sorted(f"docs/{path.name}" for path in (REPOSITORY_ROOT / "docs").glob("*.md"))
ALL_PAGES = [*sorted(path.name for path in REPOSITORY_ROOT.glob("*.md")), *MANUAL_PAGES]
PAGES_WITH_EXAMPLES = [
    "README.md",
    "docs/auto-loader.md",
    "docs/formats.md",
    "docs/loading.md",
    "docs/recipes.md",
    "docs/sql.md",
]
CARGO_RUN_COMMAND = "cargo run --release -q --bin silt --"
COMMAND_TIMEOUT_SECONDS = 120
CONSOLE_BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.MULTILINE | re.DOTALL)
CODE_BLOCK = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
INLINE_CODE = re.compile(r"`[^`\n]*`")
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)\s]+)\)")


def is_complete_command(command: str) -> bool:
    try:
        shlex.split(command.rstrip("\n"))
    except ValueError:
        return False
    return True


def parse_commands(block: str) -> Iterator[str]:
    lines = iter(block.splitlines(keepends=True))
    for line in lines:
        if line.startswith("$ "):
            command = line.removeprefix("$ ")
            while not is_complete_command(command):
                command += next(lines)
            yield command


class Shell:
    def __init__(self, temporary_directory: Path) -> None:
        binary = shutil.which(os.environ.get("SILT_BIN", "silt"))
        assert binary, "set SILT_BIN to the path of the silt binary"
        self.working_directory = temporary_directory.resolve() / "data"
        shutil.copytree(REPOSITORY_ROOT / "examples", self.working_directory / "examples")
        bin_directory = temporary_directory / "bin"
        bin_directory.mkdir()
        (bin_directory / "silt").symlink_to(Path(binary).absolute())
        self.environment = {
            "PATH": f"{bin_directory}:{os.environ['PATH']}",
            "SILT_HOME": str(temporary_directory / "home"),
        }

    def run_command(self, command: str) -> str:
        """Return the output of `command` as a page displays it."""
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command.replace(CARGO_RUN_COMMAND, "silt")],
            cwd=self.working_directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=COMMAND_TIMEOUT_SECONDS,
            check=False,
        )
        output = result.stdout.replace(str(self.working_directory), "/data")
        if result.returncode != 0:
            output += f"[exit {result.returncode}]\n"
        return output

    def run_block(self, block: str) -> str:
        """Return `block` with the actual output below each command."""
        return "".join(f"$ {command}{self.run_command(command)}" for command in parse_commands(block))


def read_without_code_blocks(page_path: Path) -> str:
    return CODE_BLOCK.sub("", page_path.read_text(encoding="utf-8"))


def list_anchors(page_path: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", read_without_code_blocks(page_path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_relative_links(page_path: Path) -> list[str]:
    return RELATIVE_LINK.findall(INLINE_CODE.sub("", read_without_code_blocks(page_path)))


def is_valid_link(page_path: Path, link: str) -> bool:
    relative_path, _, anchor = link.partition("#")
    target_path = page_path.parent / relative_path if relative_path else page_path
    return target_path.exists() and (not anchor or anchor in list_anchors(target_path))


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES)
def test_example_output_matches_the_page(page: str, tmp_path: Path) -> None:
    page_path = REPOSITORY_ROOT / page
    shell = Shell(tmp_path)
    expected = page_path.read_text(encoding="utf-8")
    actual, block_count = CONSOLE_BLOCK.subn(lambda match: shell.run_block(match[0]), expected)
    assert block_count > 0
    if os.environ.get("SILT_UPDATE_DOCS") == "1":
        page_path.write_text(actual, encoding="utf-8")
    else:
        assert actual == expected


def test_first_example_is_idempotent(tmp_path: Path) -> None:
    shell = Shell(tmp_path)
    command = "silt --output json sql -f examples/orders.sql"
    first_output = shell.run_command(command).splitlines()
    second_output = shell.run_command(command).splitlines()
    assert '"num_loaded_files":0' in second_output[0]
    assert second_output[1:] == first_output[1:] != []


@pytest.mark.parametrize("page", ALL_PAGES)
def test_relative_links_resolve(page: str) -> None:
    page_path = REPOSITORY_ROOT / page
    assert [link for link in list_relative_links(page_path) if not is_valid_link(page_path, link)] == []


def test_readme_links_to_every_page() -> None:
    links = list_relative_links(REPOSITORY_ROOT / "README.md")
    assert [page for page in MANUAL_PAGES if page not in links] == []
