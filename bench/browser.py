"""Headless Chromium, driven through its DevTools pipe. The viewer's tests use it too."""

import base64
import fcntl
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-extensions",
         "--remote-debugging-pipe"]
PATIENCE_SECONDS = 120
Message = dict[str, Any]


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


class BrowserError(Exception):
    """The browser, or a script in it, failed."""


class Browser:
    """One tab. `problems` gathers its uncaught exceptions and logged errors, and `requests` the
    addresses that it asked for."""

    def __init__(self, program: str, width: int = 1400, height: int = 850) -> None:
        self.profile = tempfile.TemporaryDirectory(prefix="backtrail-browser-",
                                                   ignore_cleanup_errors=True)
        commands, self.commands = os.pipe()
        self.answers, answers = os.pipe()

        def place_pipes() -> None:
            copies = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 5) for end in (commands, answers)]
            os.dup2(copies[0], 3)
            os.dup2(copies[1], 4)

        # As root, Chromium won't start with its sandbox.
        flags = FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)
        self.process = subprocess.Popen(
            [program, *flags, f"--user-data-dir={self.profile.name}", "about:blank"],
            preexec_fn=place_pipes, close_fds=False, start_new_session=True,
            env={**os.environ, "HOME": self.profile.name},
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        os.close(commands)
        os.close(answers)
        self.unread = b""
        self.sent = 0
        self.loads = 0
        self.problems: list[Message] = []
        self.requests: list[str] = []
        self.session: Message = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def close(self) -> None:
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.commands)
        os.close(self.answers)
        self.profile.cleanup()

    def receive(self) -> Message:
        while b"\0" not in self.unread:
            ready = select.select([self.answers], [], [], PATIENCE_SECONDS)[0]
            if not (more := os.read(self.answers, 1 << 20) if ready else b""):
                raise BrowserError("Chromium gave no answer")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message: Message = json.loads(text)
        method, details = message.get("method"), message.get("params", {})
        self.loads += method == "Page.loadEventFired"
        if method == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        if method == "Runtime.exceptionThrown" or details.get("entry", {}).get("level") == "error":
            self.problems.append(details)
        return message

    def call(self, method: str, **parameters: object) -> Message:
        self.sent += 1
        request = {"id": self.sent, "method": method, "params": parameters, **self.session}
        os.write(self.commands, json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.sent:
            pass
        if "error" in message:
            raise BrowserError(f"{method}: {message['error']}")
        return dict(message["result"])

    def evaluate(self, script: str) -> Any:
        """Waits for the value, if it is a promise."""
        answer = self.call("Runtime.evaluate", expression=script, awaitPromise=True,
                           returnByValue=True)
        if "exceptionDetails" in answer:
            raise BrowserError(f"{script}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def open(self, address: str) -> None:
        """Returns once the viewer has drawn its chart."""
        self.evaluate("0")
        before = self.loads
        self.call("Page.navigate", url=address)
        while self.loads == before:
            self.receive()
        self.evaluate("started")

    def wait_for(self, condition: str) -> None:
        self.evaluate(f"""(async () => {{
            for (const limit = Date.now() + {PATIENCE_SECONDS * 500}; !({condition}); ) {{
                if (Date.now() > limit) throw new Error('it never came true');
                await new Promise((go) => setTimeout(go, 15));
            }}
        }})()""")

    def settle(self) -> None:
        self.wait_for("!document.querySelector('[aria-busy=true]')")

    def press(self, *keys: str) -> None:
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key,
                      text=key if len(key) == 1 else "")
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
            self.settle()

    def drag(self, *points: tuple[float, float]) -> None:
        """With one point, it is a click."""
        steps = [("mousePressed", points[0]), *(("mouseMoved", point) for point in points[1:]),
                 ("mouseReleased", points[-1])]
        for kind, (x, y) in steps:
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
        self.settle()

    def prefer(self, scheme: str) -> None:
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
