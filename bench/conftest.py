"""Times each job on every library that can do it, then prints one table."""

from collections import defaultdict

import pytest

LIBRARIES = ["fastbandit", "NumPy", "Numba", "MABWiser", "contextualbandits", "pymab", "VW"]
TIMES = defaultdict(lambda: defaultdict(dict))  # table, row, library: microseconds an item


@pytest.fixture
def measure(benchmark):
    def measure_job(table, row, library, job, items, rounds=7):
        benchmark.group = f"{table}: {row}"
        answer = benchmark.pedantic(job, rounds=rounds, warmup_rounds=int(rounds > 1))
        TIMES[table][row][library] = benchmark.stats["min"] / items * 1e6
        return answer

    return measure_job


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1 else f"{value:.3f}"


def pytest_terminal_summary(terminalreporter):
    for table, rows in TIMES.items():
        seen = dict.fromkeys(library for row in rows.values() for library in row)
        columns = [name for name in LIBRARIES if name in seen]
        columns += [name for name in seen if name not in columns]
        lines = [[f"{table}, µs", *columns, "Lead"], ["---", *["---:"] * (len(columns) + 1)]]
        for name, row in sorted(rows.items(), key=lambda item: item[0].split(",")[0]):
            rivals = [time for library, time in row.items() if library != "fastbandit"]
            lead = (
                f"{min(rivals) / row['fastbandit']:,.1f}x" if rivals and "fastbandit" in row else ""
            )
            lines.append([name, *(figure(row[c]) if c in row else "" for c in columns), lead])
        terminalreporter.write_line("")
        for line in lines:
            terminalreporter.write_line(f"| {' | '.join(line)} |")
