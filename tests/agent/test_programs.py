"""What a program gets as a rank: variables, signals and the terminal."""

import os
import pty
import signal
import subprocess
import sys

import pytest
from cluster import free_port
from harness import PEERS, needs_torch, wait_until
from programs import DUMP, dumps


@needs_torch
def test_ranks_get_what_torchrun_gives_them(torch):
    words = [
        "--nproc-per-node=2",
        "--max-restarts=1",
        "--rdzv-id=x",
        f"--master-port={free_port()}",
        torch.write("dump.py", DUMP),
        "--lr",
        "1",
    ]
    subprocess.run([PEERS / "torchrun", *words], cwd=torch.folder, env={**torch.env, "OUT": "theirs"}, check=True)
    torch("exec", *words, env={"OUT": "ours"})
    for ours, theirs in zip(dumps(torch, 2, "ours"), dumps(torch, 2, "theirs")):
        differing = {name for name in theirs if ours.get(name) != theirs[name]}
        # MKL's and torchrun's own bookkeeping, and a store that only torchrun has.
        assert {name for name in differing if not name.startswith(("KMP_", "__KMP", "_"))} <= {
            "OUT",
            "PWD",
            "TORCHELASTIC_ERROR_FILE",
            "TORCHELASTIC_USE_AGENT_STORE",
            "TORCHELASTIC_SIGNALS_TO_HANDLE",
        }


TRAPS = """
    import os, signal, sys, time
    for number in signal.SIGUSR1, signal.SIGUSR2: signal.signal(number, lambda n, _: print(signal.Signals(n).name))
    signal.signal(signal.SIGTERM, lambda *_: (time.sleep(1), print("saved"), sys.exit(0)))
    print("ready")
    while not (os.path.exists("fail") and os.environ["RANK"] == "1"): time.sleep(0.02)
    os._exit(3)
"""


@pytest.mark.parametrize("grace, saved", [(10, True), (0.2, False)])
@pytest.mark.parametrize("ending", ["term", "failure"])
def test_user_signals_are_forwarded_and_a_program_has_its_grace(jobrun, grace, saved, ending):
    process = jobrun.start("exec", "-n", 2, "--dir", jobrun.dir, "--grace", grace, jobrun.write("train.py", TRAPS))
    jobrun.wait_for_logs(2)
    for number in signal.SIGUSR1, signal.SIGUSR2:
        process.send_signal(number)
        jobrun.wait_for_logs(2, number.name)
    process.terminate() if ending == "term" else jobrun.write("fail", "")
    assert ("raise launch.grace" in jobrun.finish(process, 143 if ending == "term" else 3).err) != saved
    assert jobrun.log(0).split() == ["ready", "SIGUSR1", "SIGUSR2"] + ["saved"] * saved


def test_pdb_works_on_the_chosen_rank_and_pauses_the_stall_timer(jobrun):
    script = """
        import os, sys, time
        if os.environ["RANK"] == "1":
            sys.stderr.write("\\r50%"); time.sleep(0.2); sys.stderr.write("\\r100%\\n")
            breakpoint()
        print("read", repr(sys.stdin.read(0) if os.environ["RANK"] == "1" else sys.stdin.read()))
    """
    master, slave = pty.openpty()
    # Rank 0 writes to its log until the prompt is there, so that a slow start of Python is no stall.
    ticks = '[ "$RANK" = 1 ] || until [ -e prompted ]; do echo >&2; sleep 0.1; done &'
    program = ["sh", "-c", f"{ticks} {sys.executable} -u {jobrun.write('train.py', script)}; wait"]
    words = ["exec", "-n", 2, "--stdin", 1, "--stall-timeout", 1.5, "--redirects", "0:2", *program]
    process = jobrun.start(*words, stdin=slave, stdout=slave, stderr=slave)
    os.set_blocking(master, False)
    shown = bytearray()

    def has_shown(text):
        try:
            shown.extend(os.read(master, 65536))
        except BlockingIOError:
            return text in shown

    wait_until(lambda: has_shown(b"[rank 1] (Pdb) "), "the prompt")
    jobrun.write("prompted", "")
    assert b"\r[rank 1] 50%\r" in shown
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(2.5)
    os.write(master, b"p 6 * 7\nc\n")
    jobrun.finish(process)
    wait_until(lambda: has_shown(b"42") and b"[rank 0] read ''" in shown)
    for end in master, slave:
        os.close(end)
