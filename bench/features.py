"""Each feature through each interface, at a usual size and at ten times that.

The rows are in `feature_rows.py`. Each cell is measured once, inside one site's process, so it
leaves out the web server and a command's start. `bench.console` and `bench.operating` have those.
"""

import json

from bench.report import Grid
from bench.scale import in_a_site

USUAL = 1000


def measure(stage, runs, size):
    grid = Grid()
    with in_a_site(stage, "feature_cells", f"measure({max(size(USUAL), 20)})") as line:
        for title, column, value in json.loads(line("[[")):
            grid.add(title, column, value)
    return grid
