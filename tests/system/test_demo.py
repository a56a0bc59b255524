"""The README's example: the true path to a crash, although the stack is smashed."""

import signal

from harness import BUILD, SOURCE, SystemTest

TRUE_STACK = ["parse_name", "parse_request", "serve", "main"]


class Demo(SystemTest):
    def test_true_stack_of_a_smashed_one(self):
        result = self.record(BUILD / "crashy", status=128 + signal.SIGSEGV)
        self.assert_says(result, "parse_name")
        self.assertEqual(self.assert_whole()["crash"]["stack"][:4], TRUE_STACK)

    def test_script(self):
        output = self.execute(SOURCE / "scripts/demo", BUILD, self.trail).stdout.decode()
        for function in TRUE_STACK:
            self.assertIn(function, output)
        self.assertRegex(output, r"(?s)Cause\n  The bad return address.*#0 +copy_text")
