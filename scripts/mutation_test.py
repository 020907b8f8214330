"""Check that the simulation detects deliberate bugs in the commit protocol and in the retry logic.

Usage: python scripts/mutation_test.py [--seeds FROM..TO]

The tracked files are copied to `target/mutation/source`, and only that copy is changed. Each mutation is enabled by
the environment variable `SILT_MUTATION`, so one build serves all of them. The build has its own target directory,
so that no other build can reuse a mutated artifact.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
WORK_DIRECTORY = REPOSITORY_ROOT / "target" / "mutation"
SIMULATION_TEST = "no_row_is_lost_or_duplicated"
BASELINE_SEEDS = "0..100"

COMMIT_PATH = "crates/silt-table/src/delta/commit.rs"
CONFLICT_PATH = "crates/silt-table/src/delta/conflict.rs"
SUMMARY_PATH = "crates/silt-table/src/delta/summary.rs"
FILE_STATES_PATH = "crates/silt-load/src/batch/file_states.rs"


@dataclass(frozen=True)
class Mutation:
    """Replace the Rust expression `original`, which must occur once in the file at `path`, with `replacement`."""

    description: str
    path: str
    original: str
    replacement: str


MUTATIONS = [
    Mutation("a commit overwrites an existing version", COMMIT_PATH, "PutMode::Create", "PutMode::Overwrite"),
    Mutation(
        "a concurrent ledger update is not a conflict",
        CONFLICT_PATH,
        "changes.ledger_update.is_some() && winner.ledger_head.is_some()",
        "false",
    ),
    Mutation(
        "a writer does not recognize its own commit",
        COMMIT_PATH,
        "existing.has_transaction_id(transaction_id)",
        "false",
    ),
    Mutation(
        "a writer accepts any commit as its own",
        COMMIT_PATH,
        "existing.has_transaction_id(transaction_id)",
        "true",
    ),
    Mutation("a put into a cleaned log succeeds", COMMIT_PATH, "snapshot.is_read_version_retained()", "Ok(true)"),
    Mutation("the ledger is not reloaded after a conflict", SUMMARY_PATH, "self.ledger_head.is_some()", "false"),
    Mutation(
        "files are deleted although the outcome is unknown",
        COMMIT_PATH,
        "changes.set_deletes_on_drop(false)",
        "changes.set_deletes_on_drop(true)",
    ),
    Mutation("a concurrently loaded file is loaded again", FILE_STATES_PATH, "!should_load", "false"),
    Mutation("rows of an excluded file are committed", FILE_STATES_PATH, "!states[index].is_written()", "false"),
    Mutation(
        "files with rows in a discarded data file are not read again",
        FILE_STATES_PATH,
        "self.states[file_index].is_written()",
        "false",
    ),
    Mutation("an aborted stage counts as written", FILE_STATES_PATH, "!result.is_aborted", "true"),
]


def copy_tracked_files(destination: Path) -> None:
    """Replace `destination` with a copy of the working tree's tracked files."""
    shutil.rmtree(destination, ignore_errors=True)
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=REPOSITORY_ROOT, text=True)
    for relative_path in listing.split("\0"):
        if (REPOSITORY_ROOT / relative_path).is_file():
            (destination / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY_ROOT / relative_path, destination / relative_path)


def apply_mutations(source_root: Path) -> None:
    """Make each mutation conditional on `SILT_MUTATION` being its index."""
    for mutation in MUTATIONS:
        count = (source_root / mutation.path).read_text().count(mutation.original)
        if count != 1:
            sys.exit(f"{mutation.path} has {count} occurrences of `{mutation.original}`, expected 1")
    for index, mutation in enumerate(MUTATIONS):
        path = source_root / mutation.path
        condition = f'std::env::var("SILT_MUTATION").is_ok_and(|value| value == "{index}")'
        expression = f"(if {condition} {{ {mutation.replacement} }} else {{ {mutation.original} }})"
        path.write_text(path.read_text().replace(mutation.original, expression))


def build_simulation(source_root: Path) -> str:
    """Return the path of the test executable."""
    command = ["cargo", "test", "--release", "--locked", "--package=silt-load", "--test=load", "--no-run"]
    command += [f"--target-dir={WORK_DIRECTORY / 'build'}", "--message-format=json-render-diagnostics"]
    output = subprocess.check_output(command, cwd=source_root, text=True)
    messages = [json.loads(line) for line in output.splitlines()]
    return next(str(message["executable"]) for message in messages if message.get("executable"))


def find_failing_seed(executable: str, seeds: str, mutation_index: int | None) -> int | None:
    """Return the first of `seeds` for which the simulation fails, or None if all pass."""
    environment = os.environ | {"SILT_SEEDS": seeds, "SILT_MUTATION": str(mutation_index)}
    result = subprocess.run([executable, SIMULATION_TEST], env=environment, capture_output=True, text=True)
    if match := re.search(r"replay with SILT_SEEDS=(\d+)", result.stdout):
        return int(match[1])
    if "1 passed" not in result.stdout:
        sys.exit(f"the simulation neither passed nor reported a seed:\n{result.stdout}{result.stderr}")
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="0..20000", help="the seeds to try for each mutation (default: %(default)s)")
    arguments = parser.parse_args()

    source_root = WORK_DIRECTORY / "source"
    copy_tracked_files(source_root)
    apply_mutations(source_root)
    executable = build_simulation(source_root)
    if (seed := find_failing_seed(executable, BASELINE_SEEDS, None)) is not None:
        sys.exit(f"seed {seed} fails without a mutation")
    undetected_count = 0
    for index, mutation in enumerate(MUTATIONS):
        seed = find_failing_seed(executable, arguments.seeds, index)
        print(f"{mutation.description}: {'NOT DETECTED' if seed is None else f'detected by seed {seed}'}", flush=True)
        undetected_count += seed is None
    return 1 if undetected_count else 0


if __name__ == "__main__":
    sys.exit(main())
