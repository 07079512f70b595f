"""Jobs, and pieces of jobs, that tests of several subjects run."""

from harness import ROOT

SUITE = ROOT / "tests/lua/collectives.lua"
LOOP = 'print "ready"; while not ctx:should_stop() and not io.open "enough" do ctx:sleep(0.01) end'

CHILDREN = """os.execute [[sleep 1000 & setsid sh -c 'trap "" TERM HUP; sleep 1000 & sleep 1000' &]]\n"""
IDLE = 'print "ready"; ctx:sleep(1000)'


def start_idle(jobrun, body=IDLE, *arguments, **hooks):
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, jobrun.job(CHILDREN + body, **hooks), *arguments)
    jobrun.wait_for_logs(2)
    return process


STRAGGLER = """
    local function load_batch() print "ready"; {} end
    ctx:log_metrics(7, {{ loss = 0.5 }})
    if ctx.rank == 1 then load_batch() else print "ready" end
    ctx.comm:allreduce(tensor.zeros {{ 4 }})
"""

EXAMPLE = [ROOT / "configs/fashion_mnist.lua", "seed=5", "channels=4", "batch_size=512", "checkpoint_every=7"]
