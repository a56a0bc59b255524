"""Finding a variable by name, against the addresses that the program prints."""

from harness import BUILD, PROGRAMS, SystemTest, cases


class Variables(SystemTest):
    def record_variables(self, build):
        program = PROGRAMS / f"variables_{build}"
        recorded = self.execute(self.backtrail, "record", "--state", "-o", self.trail, program)
        return recorded.stdout.decode().splitlines()

    def find(self, *names):
        thread = self.info()["streams"][2]
        position = f"{thread['id']}:{thread['instructions']}"
        finder = BUILD / "print_variables"
        return self.execute(finder, self.trail, position, *names).stdout.decode().splitlines()

    @cases({name: name for name in ("pie", "static", "one_segment")})
    def test_addresses(self, build):
        printed = self.record_variables(build)
        self.assertEqual(len(printed), 10)
        self.assertEqual(self.find(*(line.split()[0] for line in printed)), printed)

    def test_unknown_and_ambiguous_names(self):
        self.record_variables("pie")
        near, several, function = self.find("initialised", "twin", "other_twin")
        self.assertIn("near names: initialized", near)
        self.assertIn("variables.c:twin, twin.c:twin", several)
        self.assertIn("no module", function)
