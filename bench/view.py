"""The viewer in headless Chromium: until its first chart, and each zoom after that."""

import sys
import time
from statistics import median

from browser import Browser, find_chromium
from experiments import LONG_WORKLOAD, Bench
from measure import POLL_SECONDS, BenchError
from results import LONG_INSTRUCTIONS, Figure

# By fourfold steps from the whole run to single calls, at three places on each axis. A step ends
# when its own detail has been drawn and the browser has begun another frame.
ZOOMS = """(async () => {
  const times = [];
  for (const axis of ['time', 'position']) {
    await switchAxis(axis);
    for (const share of [0.23, 0.51, 0.87]) {
      const { low, high } = wholeRun();
      await setView(low, high);
      while (app.view.high - app.view.low > 500) {
        const before = performance.now();
        await zoomAbout(1 / 4, low + (high - low) * share);
        await new Promise(requestAnimationFrame);
        times.push(performance.now() - before);
        if (!app.tracks[0].slice.calls.length || byId('notices').textContent) return [];
      }
    }
  }
  return times;
})()"""


def visit(bench: Bench, browser: Browser) -> tuple[float, list[float]]:
    """The zooms start at once, so they compete with the counting for the function table."""
    bench.forget()
    started = time.perf_counter()
    server = bench.runner.start([bench.backtrail, "view", "--no-open", bench.trail])
    try:
        while not (address := bench.runner.output.read_text()).endswith("\n"):
            if server.poll() is not None:
                raise BenchError(f"view failed\n{bench.runner.errors.read_text()}")
            time.sleep(POLL_SECONDS)
        browser.open(address.strip())
        seconds = time.perf_counter() - started
        zooms: list[float] = browser.evaluate(ZOOMS)
        browser.call("Page.navigate", url="about:blank")
    finally:
        server.terminate()
        server.wait()
    if not zooms:
        raise BenchError("the viewer drew nothing after a zoom")
    return seconds, zooms


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    """The browser is already running, as a user's would be."""
    chromium = find_chromium()
    if not chromium:
        raise BenchError("the view part needs chromium")
    print(f"bench: view on {LONG_WORKLOAD}", file=sys.stderr)
    bench.runner.time(bench.under("backtrail", bench.command(LONG_WORKLOAD, bench.size)))
    instructions = bench.instructions()
    browser = Browser(chromium)
    try:
        visits = [visit(bench, browser) for _ in range(bench.repeats)]
    finally:
        browser.close()
    judged = instructions >= LONG_INSTRUCTIONS
    return [
        Figure(f"`view` first drawn, on {instructions / 1e9:.2g} billion instructions",
               median(seconds for seconds, _ in visits), " s", 10, judged=judged),
        Figure("a zoom in `view`, median", median(median(zooms) for _, zooms in visits), " ms",
               200, judged=judged),
        Figure("a zoom in `view`, longest", median(max(zooms) for _, zooms in visits), " ms",
               200, judged=judged),
    ]
