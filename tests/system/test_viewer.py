"""The viewer's page, in headless Chromium, as a person would use it."""

import json
import shlex
import shutil
import signal

from guests import COUNTED, GuestTest
from harness import BUILD, PROGRAMS, cases
from viewing import GRAPHS, REQUESTS, ViewTest

HOSTILE = "</script><img/src=x/onerror=window.hit=1>\"'`\x1b[31m\u202e<!--"
AS_TEXT = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")


def texts(browser, selector):
    return browser.evaluate(
        f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent)")


def selected(browser):
    facts = dict(zip(texts(browser, "#details dt"), texts(browser, "#details dd")))
    return {"title": texts(browser, "#details h2")[0], **facts}


def click(browser, selector):
    browser.drag(browser.evaluate(f"""(() => {{
        const box = document.querySelector({json.dumps(selector)}).getBoundingClientRect();
        return [box.x + box.width / 2, box.y + box.height / 2];
    }})()"""))


def search(browser, text):
    browser.press("/")
    browser.call("Input.insertText", text=text)
    browser.press("Enter")


def chart_colours(browser):
    """How many there are, and the brightness of the top left corner."""
    return browser.evaluate("""(() => {
        const { width, height } = chart.canvas;
        const { data } = chart.canvas.getContext('2d').getImageData(0, 0, width, height);
        return [new Set(new Uint32Array(data.buffer)).size, data[4 * (width + 3)]];
    })()""")


class Page(ViewTest):
    def address_of(self, mode):
        if mode == "served":
            return self.serve()
        self.save()
        return self.page.as_uri()

    @cases({"served": "served", "saved": "saved"})
    def test_finding_the_slow_call(self, mode):
        self.record(REQUESTS, "77777")
        slowest = self.functions()["handle_request"]["slowest"]
        browser = self.browse(self.address_of(mode))
        self.assertGreater(chart_colours(browser)[0], 50)

        browser.press("t")
        click(browser, "#sort-calls")
        self.assertEqual(texts(browser, ".rows tr:first-child td")[::3],
                         ["handle_request requests", "100,000"])
        click(browser, ".rows tr")
        expected = {"title": "handle_request", "position": slowest["position"],
                    "instructions": f"{slowest['instructions']:,}"}
        self.assertLessEqual(expected.items(), selected(browser).items())

        browser.press("g", "ArrowDown")
        self.assertEqual(selected(browser)["title"], "rebuild_table")
        browser.press("ArrowUp", "t", "w", "s", "ArrowUp")
        self.assertEqual(selected(browser)["title"], "main")
        browser.press("0")
        search(browser, slowest["position"])
        self.assertEqual(selected(browser)["position"], slowest["position"])
        self.assertEqual(texts(browser, "#stack button")[:2], ["handle_request", "main"])
        search(browser, "REBUILD")
        self.assertEqual(selected(browser)["title"], "rebuild_table")
        self.assertEqual(len(texts(browser, ".rows tr")), 1)

        # The command that it gives really starts GDB there.
        command = shlex.split(texts(browser, "#gdb-command")[0])
        output = self.execute(self.backtrail, *command[1:-1], "-batch", "-ex", "bt 2", command[-1])
        self.assertRegex(output.stdout, rb"#0 .*rebuild_table.*\n#1 .*handle_request")

        search(browser, "exit_group")
        self.assertEqual(selected(browser)["title"], "exit_group(0)")
        browser.press("Escape", "2", "ArrowDown", "Enter")
        self.assertRegex(texts(browser, "#scope")[0], r"^\S*_start|^ld-linux")

    def test_a_crash_opens_at_the_crash(self):
        self.record(BUILD / "crashy", status=128 + signal.SIGSEGV)
        crash = self.info()["crash"]
        browser = self.browse(self.serve(), "dark")
        self.assertIn("SIGSEGV", selected(browser)["title"])
        self.assertEqual(selected(browser)["position"], crash["position"])
        self.assertTrue(texts(browser, "#stack button")[0].startswith(crash["stack"][0]))
        self.assertEqual(texts(browser, ".fault .wide"), ["}", "ret"])
        low, high = browser.evaluate("[app.view.low, app.view.high]")
        self.assertTrue(high - 6000 < low < int(crash["position"][2:]) < high)

        self.assertLess(chart_colours(browser)[1], 60)
        browser.press("l", "w")
        self.assertGreater(chart_colours(browser)[1], 200)

    def test_threads_ranges_and_their_profiles(self):
        self.record(PROGRAMS / "threads", "count")
        streams = self.info()["streams"]
        browser = self.browse(self.serve())
        browser.press("t", *"]" * 8)
        self.assertEqual(selected(browser)["position"], "9:1")
        browser.press("f")
        top = browser.evaluate("chart.canvas.getBoundingClientRect().top")
        browser.drag((400, top + 8), (600, top + 8), (900, top + 8))
        choice = selected(browser)
        length = int(choice["instructions"].replace(",", ""))
        self.assertAlmostEqual(length / streams[8]["instructions"], 0.42, delta=0.1)
        browser.press("p")
        expected = self.functions("--from", choice["position"], "--to", choice["up to"])["counted"]
        search(browser, "counted")
        self.assertEqual(texts(browser, ".rows td")[3], f"{expected['calls']:,}")

    def test_hostile_names_stay_text(self):
        source = self.folder / "<b>.c"
        source.write_text(f"int odd(void) {{ return 0; }} // {HOSTILE}\n"
                          "int main(void) { return odd(); }\n")
        self.execute("cc", "-g", "-o", "plain", source)
        self.execute("objcopy", f"--redefine-sym=odd={HOSTILE}", "plain", "<i>")
        self.record("./<i>", HOSTILE)
        self.trail = shutil.move(self.trail, self.folder / "$(touch hit)'\x1b.trail")
        self.save()
        browser = self.browse(self.page.as_uri())
        search(browser, "onerror")
        self.assertEqual(selected(browser)["title"], AS_TEXT)
        self.assertEqual(texts(browser, ".rows .wide"), [f"{AS_TEXT} <i>"])
        browser.press("2", "4", "3")
        self.assertIn(AS_TEXT, texts(browser, ".code td.wide")[0])
        self.assertEqual(browser.evaluate(
            "[window.hit || 0, document.querySelectorAll('img, b').length]"), [0, 0])
        words = self.execute("bash", "-c", "printf '%s\\n' " + texts(browser, "#gdb-command")[0])
        self.assertEqual(words.stdout.decode().splitlines()[-1], str(self.trail))

    def test_long_template_names_are_short_in_the_table(self):
        self.execute("g++", "-o", "boxes", self.write_program("a.cc", b"""
            template <class T> struct Box { bool operator<(Box) { return 0; } };
            struct Something_with_a_long_name;
            int main() { Box<Box<Something_with_a_long_name>> box; return box < box; }"""))
        self.record("./boxes")
        self.save()
        browser = self.browse(self.page.as_uri())
        search(browser, "something_with")
        self.assertEqual(texts(browser, ".rows .wide"), ["Box<…>::operator<(Box<…>) boxes"])
        self.assertIn("Something_with_a_long_name", selected(browser)["title"])

    def test_samples(self):
        self.sample(GRAPHS, "long")
        expected = self.functions()["nest"]
        browser = self.browse(self.serve())
        browser.press("t")
        self.assertTrue(texts(browser, ".rows td")[0].startswith("nest"))
        self.assertEqual(browser.evaluate(
            "loadTotals().then((t) => Math.max(...t.functions.map((f) => f.position.self)))"),
            expected["self"])
        click(browser, ".rows tr")
        self.assertEqual(selected(browser)["title"], "nest")
        self.assertEqual(texts(browser, "#gdb-command"), [])
        browser.press("3")
        self.assertIn("nest(", "".join(texts(browser, ".code td.wide")))


class Machine(GuestTest, ViewTest):
    def test_positions_are_those_of_cpus(self):
        self.execute(*self.vm(qemu=self.bare_metal("cortex_m") + COUNTED))
        slowest = self.functions()["work"]["slowest"]
        browser = self.browse(self.serve())
        browser.evaluate("switchAxis('position')")
        search(browser, "work")
        self.assertEqual(selected(browser)["position"], slowest["position"])
