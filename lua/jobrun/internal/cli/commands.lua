-- jobrun's commands, for --help, the manual page and completion. The first needs no name.

---@type {name: string, summary: string, usage: string, about: string, example: string, switches: string[]?}[]
return {
  {
    name = "run",
    summary = "run a job",
    usage = "jobrun [FLAG...] CONFIG [OVERRIDE...] [-- ARG...]",
    about = [[
Runs the job that CONFIG (Lua, YAML or JSON) describes, on one or more ranks.
`jobrun CONFIG --help` lists the job's own options.
Overrides: a.b=1, --a.b=1, --a.b 1; --flag for true; +key=value to add a key.]],
    example = "jobrun -n 4 config.lua train.lr=1e-4",
  },
  {
    name = "show",
    summary = "print the resolved description",
    usage = "jobrun show [--json] [--raw] [--explain KEY] [FLAG...] CONFIG [OVERRIDE...]",
    about = [[
Prints the resolved description, and starts nothing. --raw prints one file as plain data.
--explain lists each layer that set a key, with its file and line.]],
    example = "jobrun show --explain train.lr experiment.yaml",
    switches = { "--json", "--raw", "--explain" },
  },
  {
    name = "exec",
    summary = "run any program on each rank, as torchrun does",
    usage = "jobrun exec [FLAG...] PROGRAM [ARG...]",
    about = [[
Runs PROGRAM once on each rank, with torchrun's variables. A .py file runs under Python.
It takes jobrun's flags, and torchrun's with hyphens or underscores.
With --sweep its words are templates: --sweep 'lr=[1e-3,1e-4]' --parallel auto train.py --lr '${lr}']],
    example = "jobrun exec --nproc-per-node 4 train.py --lr 1e-4",
  },
  {
    name = "submit",
    summary = "queue a job with Slurm",
    usage = "jobrun submit [--dry-run] [FLAG...] CONFIG|RUN_DIR [OVERRIDE...] [-- ARG...]",
    about = [[
Resolves the description now, writes a batch script from launch.slurm, and submits it.
A sweep becomes a job array, of which --parallel N go at once. --dry-run only prints the script.
Given the folder of a run or a sweep, it queues that again, to go on as with `resume`.]],
    example = "jobrun submit --nodes 2 config.lua --slurm partition=gpu --slurm time=4:00:00",
    switches = { "--dry-run" },
  },
  {
    name = "resume",
    summary = "go on with an earlier run or sweep",
    usage = "jobrun resume [--afresh] [FLAG...] RUN_DIR [OVERRIDE...]",
    about = [[
Starts the run again in its own directory, with its stored description. An override reaches the templates
that depend on it; `configure` doesn't run. --afresh moves the run's checkpoints aside first.
Given a sweep's folder, it runs each of its runs that has not succeeded.]],
    example = "jobrun resume runs/config/20260101-120000-1a2b3c epochs=10",
    switches = { "--afresh" },
  },
  {
    name = "status",
    summary = "look at a run, or list recent ones",
    usage = "jobrun status [--stacks] [--json] [RUN_DIR]",
    about = [[
Shows a run's state and metrics, and while it runs, what each rank is doing.
--stacks adds each Lua rank's traceback, without disturbing it.
Given a sweep's folder, it lists its runs with their settings, states and last metrics.]],
    example = "jobrun status --stacks runs/config/20260101-120000-1a2b3c",
    switches = { "--stacks", "--json" },
  },
  {
    name = "compare",
    summary = "set runs side by side, the best first",
    usage = "jobrun compare [--min METRIC | --max METRIC] [--json | --csv] PATH...",
    about = [[
Lists runs with their state, their time, the settings that differ, and the last value of each metric.
A PATH is a run, a sweep, or a folder of them. --min and --max rank the runs by that metric.
In a description, ${best:PATH,min,METRIC} is the directory of the best run that succeeded.]],
    example = "jobrun compare --min val_loss runs/config",
    switches = { "--min", "--max", "--json", "--csv" },
  },
  {
    name = "bench",
    summary = "time the collectives here",
    usage = "jobrun bench [--json] [FLAG...] [collectives=[NAME,...]] [min_bytes=N] [max_bytes=N] [dtype=NAME]",
    about = "Times and verifies every collective over a range of sizes, on any device and back end.",
    example = "jobrun bench -n 8 'collectives=[allreduce]' max_bytes=1e6",
    switches = { "--json" },
  },
  {
    name = "doctor",
    summary = "check this machine, or others",
    usage = "jobrun doctor [--hosts HOST,... | --hostfile FILE] [--ssh WORDS]",
    about = [[
Reports what jobrun finds here, runs a small collective, and says how to fix each problem.
With hosts, it does that on each, and tries the links between them.]],
    example = "jobrun doctor --hosts gpu1,gpu2",
    switches = { "--hosts", "--hostfile", "--ssh" },
  },
  {
    name = "init",
    summary = "write a small project",
    usage = "jobrun init [--python] DIR",
    about = "Writes a project that runs at once, and needs no data set. --python writes one for PyTorch.",
    example = "jobrun init demo && cd demo && jobrun config.lua",
    switches = { "--python" },
  },
  {
    name = "generate",
    summary = "print a JSON Schema, annotations or the manual page",
    usage = "jobrun generate schema [CONFIG] | annotations | man",
    about = "Prints a file for editors or for man. With CONFIG, the schema has that job's options too.",
    example = "jobrun generate schema config.lua > jobrun.schema.json",
  },
}
