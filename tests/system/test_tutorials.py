"""The commands of every tutorial in the docs run as they are written."""

import re

from harness import BUILD, ENVIRONMENT, SOURCE, SystemTest, cases

TUTORIALS = {page.stem.replace("-", "_"): page for page in SOURCE.glob("docs/*.md")
             if page.read_text().startswith("# Tutorial")}


class Tutorials(SystemTest):
    def test_there_is_one(self):
        self.assertIn("tutorial", TUTORIALS)

    @cases(TUTORIALS)
    def test_commands(self, page):
        blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
        self.assertGreater(len(blocks), 1)
        (self.folder / "examples").symlink_to(SOURCE / "examples")
        for block in blocks:
            result = self.execute("bash", "-euo", "pipefail", "-c", block,
                                  env={**ENVIRONMENT, "PATH": f"{BUILD}:{ENVIRONMENT['PATH']}"})
            self.assertTrue(result.stdout, block)
