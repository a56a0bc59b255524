"""What the viewer's tests share."""

import collections
import http.client
import json
import re
import sys
import urllib.parse

from harness import PATIENCE, PROGRAMS, SOURCE, SystemTest, read_line

REQUESTS = PROGRAMS / "requests"
SCENES = PROGRAMS / "scenes_static"
GRAPHS = PROGRAMS / "region_graphs"

Call = collections.namedtuple("Call", "first last start end name depth")


def unpack_calls(chart, overview):
    calls, last, end = [], 0, 0
    for step, length, time_step, duration, function, packed in zip(*[iter(chart["calls"])] * 6):
        last, end = last + step, end + time_step
        calls.append(Call(last - length, last, end - duration, end,
                          overview["functions"][function][0], packed >> 4))
    return calls


class ViewTest(SystemTest):
    def serve(self, *options, **settings):
        self.server = self.start(self.backtrail, "view", *options, self.trail, **settings)
        self.address = read_line(self.server.stdout.fileno()).decode().strip()
        self.url = urllib.parse.urlsplit(self.address)
        if self.url.hostname != "127.0.0.1":
            self.fail(self.describe(self.finish(self.server)))
        return self.address

    def fetch(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.url.port, timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response, response.read()

    def ask(self, name, parameters=()):
        response, body = self.fetch(f"{self.url.path}{name}?{urllib.parse.urlencode(parameters)}")
        self.assertEqual(response.status, 200, body)
        return json.loads(body)

    def save(self, *options, **settings):
        """Writes `self.page`, and returns the answers in it by name and number."""
        self.page = self.folder / "view.html"
        self.read("view", "-o", self.page, *options, **settings)
        found = re.findall(r'(?s)id="saved-(\w+)-(\d+)">(.*?)</script>', self.page.read_text())
        return {(name, int(number)): json.loads(text) for name, number, text in found}

    def sample(self, *command):
        result = self.execute(self.backtrail, "sample", "-o", self.trail, "--", *command,
                              status=None)
        if b"perf_event" in result.stderr and result.returncode:
            self.skipTest("this machine forbids perf_event_open")

    def browse(self, address, scheme="light"):
        """Any error in the page, or request for anything else, fails the test."""
        sys.path.append(str(SOURCE / "bench"))
        from browser import Browser, find_chromium
        if not find_chromium():
            self.skipTest("chromium is not installed")
        browser = Browser(find_chromium())
        self.addCleanup(browser.close)
        self.addCleanup(lambda: self.assertEqual(
            (browser.problems, [url for url in browser.requests
                                if not url.startswith((address, "data:"))]), ([], [])))
        browser.prefer(scheme)
        browser.open(address)
        browser.settle()
        return browser
