"""`python -m benchmarks [NAME [ARGUMENT...]]` runs one benchmark, or all of them."""

import subprocess
import sys
from pathlib import Path

names = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
chosen, arguments = sys.argv[1:2] or names, sys.argv[2:]
if not set(chosen) <= set(names):
    sys.exit(f"There is no benchmark {chosen[0]!r}. Choose from: {', '.join(names)}.")
for name in chosen:
    print(f"\n## {name}\n", flush=True)
    # A process each, so that one benchmark's threads and memory don't reach the next.
    if subprocess.run([sys.executable, "-m", f"benchmarks.bench_{name}", *arguments]).returncode:
        sys.exit(f"The benchmark {name!r} failed.")
