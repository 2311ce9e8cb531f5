"""Schemathesis on the service's OpenAPI schema, with a key set."""

import argparse
import subprocess
import sys
import tempfile

from benchmarks.harness import lapsight_server

KEY = "key-of-the-benchmark"


def run_schemathesis(
    url: str, key: str, examples: int, seed: int, phases: str = "examples,coverage,fuzzing,stateful"
) -> subprocess.CompletedProcess[str]:
    options = {
        "header": f"Authorization: Bearer {key}",
        "max-examples": examples,
        "seed": seed,
        "phases": phases,
        "checks": "all",
        # Random bytes fit the schema of an upload, and are rightly refused.
        "exclude-checks": "positive_data_acceptance",
        "suppress-health-check": "all",
        "generation-database": "none",
        "request-timeout": 60,
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "--no-color"]
    command += [f"--{name}={value}" for name, value in options.items()]
    with tempfile.TemporaryDirectory() as scratch:
        return subprocess.run(command, capture_output=True, text=True, cwd=scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=200, help="for each operation")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with lapsight_server(LAPSIGHT_API_KEYS=f"benchmark:{KEY}") as server:
        run = run_schemathesis(server.url, KEY, arguments.examples, arguments.seed)
    print(run.stdout, run.stderr)
    if run.returncode:
        raise SystemExit(run.returncode)


if __name__ == "__main__":
    main()
