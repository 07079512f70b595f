"""What a rank sees when jobrun is on a terminal, and what the screen and the log then show."""

import contextlib
import os
import pty
import re
import signal
import struct
import sys
import termios
from fcntl import ioctl

import pytest
from harness import needs_root, wait_until


class Terminal:
    def __init__(self, jobrun):
        self.jobrun, self.shown = jobrun, b""
        self.master, self.slave = pty.openpty()
        os.set_blocking(self.master, False)
        self.resize(100)

    def resize(self, columns):
        ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))

    def start(self, *words, **options):
        """It is jobrun's controlling terminal."""
        options = {"stdin": self.slave, "stdout": self.slave, "stderr": self.slave, **options}
        wrapper = [*options.pop("wrapper", []), "setsid", "--ctty"]
        self.process = self.jobrun.start(*words, wrapper=wrapper, **options)

    def exec(self, script, *flags, **options):
        self.start("exec", "-q", "--dir", self.jobrun.dir, *flags, self.jobrun.write("train.py", script), **options)

    def read(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.shown += os.read(self.master, 65536)
        return self.shown

    def wait_for(self, text):
        wait_until(lambda: text in self.read(), text)

    def finish(self, status=0):
        wait_until(lambda: (self.read(), self.process.poll())[1] is not None, "the job's end")
        assert self.process.returncode == status, self.read()
        self.read()

    def screen(self):
        rows, row, column = [""], 0, 0
        for piece in re.findall(r"\x1b\[[?\d;]*[a-zA-Z]|.", self.read().decode(), re.DOTALL):
            if piece == "\r":
                column = 0
            elif piece == "\n":
                row += 1
                rows += [""] * (row + 1 - len(rows))
            elif piece == "\x1b[1A":
                row -= 1
            elif piece == "\x1b[2K":
                rows[row] = ""
            elif len(piece) == 1:
                rows[row] = rows[row][:column].ljust(column) + piece + rows[row][column + 1 :]
                column += 1
        return rows[:-1]


@pytest.fixture
def terminal(jobrun):
    made = Terminal(jobrun)
    yield made
    os.close(made.master)
    os.close(made.slave)


LOOK = """
    import os
    print(*(os.isatty(fd) and os.get_terminal_size(fd).columns for fd in (1, 2)))
"""


@pytest.mark.parametrize(
    "flags, seen",
    [([], ["100 91"]), (["-n", 2], ["91 91", "91 91"]), (["-n", 2, "--redirects", "1:1"], ["91 91", "False 91"])],
)
def test_a_stream_that_is_shown_is_a_terminal_with_room_for_its_label(jobrun, terminal, flags, seen):
    terminal.exec(LOOK, *flags)
    terminal.finish()
    assert [jobrun.log(rank).strip() for rank in range(len(seen))] == seen


def test_a_stream_that_leads_elsewhere_is_a_pipe(jobrun, terminal):
    with open(jobrun.folder / "out", "w") as out:
        terminal.exec(LOOK, stdout=out)
    terminal.finish()
    assert jobrun.log(0) == "False 91\n"


def test_a_lua_ranks_children_see_it_too_and_start_no_pager(jobrun, terminal):
    job = jobrun.job(f'os.execute "{sys.executable} {jobrun.write("look.py", LOOK)}; echo $PAGER"')
    terminal.start("-n", 2, "--dir", jobrun.dir, job, env={"PAGER": "less"})
    terminal.finish()
    assert (jobrun.log(0), jobrun.log(1)) == ("100 91\ncat\n", "False 91\nless\n")


@needs_root
def test_ranks_get_pipes_when_no_terminal_is_left(jobrun, terminal):
    script = 'mount -t devpts -o newinstance,max=1 none /dev/pts; mount --bind /dev/pts/ptmx /dev/ptmx; exec "$@"'
    terminal.exec(LOOK, wrapper=["unshare", "--mount", "sh", "-ec", script, "sh"])
    terminal.finish()
    assert terminal.screen() == ["100 False"]


def test_a_resize_reaches_each_rank(jobrun, terminal):
    script = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
        print("ready")
        signal.sigwait([signal.SIGWINCH])
        print(*os.get_terminal_size(1))
    """
    terminal.exec(script, "-n", 2)
    jobrun.wait_for_logs(2)
    terminal.resize(60)
    terminal.finish()
    assert jobrun.log(0) == jobrun.log(1) == "ready\n51 40\n"


def test_the_log_has_every_line_as_it_was_written(jobrun, terminal):
    script = """
        import os, sys
        sys.stdout.buffer.write(b"".join(b"%d\\t\\xff\\0\\n" % n for n in range(20000)) + b"a\\r\\n" + b"x" * 200000)
        os._exit(0)
    """
    terminal.exec(script)
    terminal.finish()
    lines = b"".join(b"%d\t\xff\0\n" % number for number in range(20000))
    assert (jobrun.dir / "rank0.log").read_bytes() == lines + b"a\r\n" + b"x" * 200000 + b"\n"


# As Rich draws two bars.
BARS = r"""
    import os, sys, time
    def frame(step): return f"\x1b[32mtrain\x1b[0m {step}\ntest {step}"
    def draw(step, above=""): sys.stdout.write(f"\r\x1b[2K\x1b[1A\x1b[2K{above}{frame(step)}")
    def wait_for(name):
        while not os.path.exists(name): time.sleep(0.01)
    sys.stdout.write("\x1b[?25l" + frame(0))
"""


def test_redrawn_bars_keep_their_label_and_leave_their_last_state_in_the_log(jobrun, terminal):
    script = rf"""{BARS}
    for step in range(500): draw(step, "half\n" * (step == 250))
    wait_for("seen")
    draw(500); sys.stdout.write("\n\x1b[?25h")
    """
    terminal.exec(script, "--log-line-prefix-template", "<${rank}> ")
    terminal.wait_for(b"<0> test 499")
    jobrun.write("seen", "")
    terminal.finish()
    assert terminal.screen() == ["<0> half", "<0> train 500", "<0> test 500"]
    lines = jobrun.log(0).splitlines()
    assert lines[-2:] == ["train 500", "test 500"]
    assert lines.count("half") == 1
    assert len(lines) < 20


def test_the_bars_of_two_ranks_do_not_fill_the_screen(terminal):
    script = rf"""{BARS}
    for step in range(100): draw(step, "half\n" * (step == 50)); time.sleep(0.005)
    sys.stdout.write("\n")
    """
    terminal.exec(script, "-n", 2)
    terminal.finish()
    rows = terminal.screen()
    assert {f"[rank {rank}] {text}" for rank in (0, 1) for text in ("half", "train 99", "test 99")} <= set(rows)
    assert len(rows) < 40


def test_an_inner_bar_is_neither_written_over_nor_logged_at_each_step(jobrun, terminal):
    script = r"""
        import os, sys, time
        sys.stderr.write("\router")
        for step in range(100): sys.stderr.write(f"\n\rinner {step}\x1b[A")
        while not os.path.exists("seen"): time.sleep(0.01)
        print("message")
    """
    terminal.exec(script)
    terminal.wait_for(b"inner 99\x1b[1A")
    jobrun.write("seen", "")
    terminal.finish()
    assert terminal.screen()[:3] == ["[rank 0] outer", "[rank 0] inner 99", "message"]
    assert len(jobrun.log(0).splitlines()) < 10


def test_a_bar_does_not_draw_over_another_writers_line_and_the_cursor_comes_back(jobrun, terminal):
    script = f"""{BARS}
    draw(1); wait_for("seen"); print("warning", file=sys.stderr); wait_for("warned")
    draw(2); os._exit(0)
    """
    terminal.exec(script)
    terminal.wait_for(b"test 1")
    jobrun.write("seen", "")
    terminal.wait_for(b"warning")
    jobrun.write("warned", "")
    terminal.finish()
    assert terminal.screen() == ["train 1", "test 1", "[rank 0] warning", "train 2", "test 2"]
    assert terminal.shown.endswith(b"\x1b[?25h")


def test_a_bar_as_wide_as_the_screen_goes_without_its_label(terminal):
    terminal.exec(r'import sys; print("\r" + "#" * 100, file=sys.stderr); print("=" * 100, file=sys.stderr)')
    terminal.finish()
    assert terminal.screen() == ["#" * 100, "[rank 0] " + "=" * 100]


def test_a_coloured_traceback_is_known_and_reported_plainly(jobrun, terminal):
    traceback = "\x1b[31mTraceback \x1b[1m(most recent call last)\x1b[0m:\n  here\n\x1b[35mValueError\x1b[0m: bad"
    terminal.exec(f"raise SystemExit({traceback!r})")
    terminal.finish(1)
    assert jobrun.status()["cause"]["kind"] == "error"
    assert b"  here\r\nValueError: bad" in terminal.shown


@pytest.mark.parametrize("editor", ["", "import readline"])
def test_input_works(jobrun, terminal, editor):
    terminal.exec(f"{editor}\nprint(input('name? ').upper())")
    terminal.wait_for(b"name? ")
    os.write(terminal.master, b"ada\n")
    terminal.finish()
    assert terminal.screen()[0].endswith("name? ada")
    assert "ADA" in jobrun.log(0)


def test_echo_comes_back_when_a_rank_is_killed_at_its_prompt(jobrun, terminal):
    terminal.exec("import tty; tty.setcbreak(0); input('name? ')")
    terminal.wait_for(b"name? ")
    terminal.process.send_signal(signal.SIGTERM)
    terminal.finish(143)
    assert termios.tcgetattr(terminal.slave)[3] & termios.ECHO
