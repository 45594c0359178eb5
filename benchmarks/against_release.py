"""Times gtnpy's side of each row in this checkout and in another, which take turns.

python -m benchmarks.against_release OTHER_CHECKOUT [WORD...]
"""

import functools
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Missing, duration, median_times, time_round

HERE = Path(__file__).parents[1]


def serve(checkout):
    """For each row's number on the input, prints the time of one round."""
    sys.path.insert(0, checkout)
    import gtnpy
    from benchmarks.rows import all_rows

    assert Path(gtnpy.__file__).is_relative_to(checkout)
    rows = all_rows()
    current = None
    for line in sys.stdin:
        row = rows[int(line)]
        if row is not current:
            current = row
            gtnpy.set_num_threads(1)
            try:
                contender = row.make(True)
                contender()()
            except (Missing, AttributeError, TypeError):  # The release may lack what the row uses.
                contender = None
        print(time_round(contender) / row.repeats if contender else "nan", flush=True)


def start_server(checkout):
    code = f"from benchmarks.against_release import serve; serve({str(checkout)!r})"
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-c", code], stdin=pipe, stdout=pipe, text=True, cwd=HERE
    )


def ask(server, number):
    print(number, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def ask_each(servers, number):
    return [ask(server, number) for server in servers]


def main(other, *words):
    from benchmarks.rows import all_rows, is_wanted

    servers = [start_server(HERE), start_server(os.path.abspath(other))]
    print("| Work | This checkout | The other | Ratio |\n|---|--:|--:|--:|")
    seen = set()
    for number, row in enumerate(all_rows()):
        if is_wanted(row.name, words) and row.name not in seen:
            seen.add(row.name)
            ours, theirs = median_times(functools.partial(ask_each, servers, number))
            print(
                f"| {row.name} | {duration(ours)} | {duration(theirs)} | {theirs / ours:.3g} |",
                flush=True,
            )
    for server in servers:
        server.communicate()


if __name__ == "__main__":
    main(*sys.argv[1:])
