-- The flags of `jobrun exec` that are not jobrun's own: torchrun's, and those of SparK's launch script.
-- docs/exec.md has the same table.

---@class jobrun.ExecFlag
---@field takes? string
---@field help? string For one that does something.
---@field is_harmless? boolean It is accepted, and has no effect.
---@field instead? string
---@field is_sparks? boolean
---@field alias? string
---@field gives_way? boolean As in jobrun.Setting.

---@type table<string, jobrun.ExecFlag>
return {
  ["nproc-per-node"] = {
    takes = "N|auto|gpu|cpu",
    help = "ranks on this node (default: 1); auto is the GPUs, else the cores",
  },
  ["nnodes"] = { takes = "N|MIN:MAX", help = "nodes in the job; a range makes it elastic" },
  ["master-addr"] = { takes = "HOST", help = "node 0's address" },
  ["master-port"] = { takes = "PORT", help = "where nodes meet; on one node, MASTER_PORT" },
  ["standalone"] = { help = "one node, on a free port" },
  ["rdzv-backend"] = { takes = "static|c10d", help = "with c10d, nodes get their ranks as they arrive" },
  ["rdzv-endpoint"] = { takes = "HOST:PORT", help = "where nodes meet" },
  ["rdzv-id"] = { takes = "TEXT", help = "as --id" },
  ["rdzv-conf"] = { takes = "KEY=VALUE,...", help = "join_timeout, timeout, last_call_timeout and is_host count" },
  ["local-addr"] = { takes = "ADDRESS", help = "as --interface, by its address" },
  ["shutdown-timeout"] = { takes = "SECONDS", help = "as --grace" },
  ["numa-binding"] = { takes = "node|socket|exclusive|core-complex", help = "as --bind" },
  ["hooks"] = { takes = "FILE", gives_way = true, help = "a Lua file that returns job hooks" },
  ["role"] = { takes = "NAME", help = "ROLE_NAME" },
  ["module"] = { help = "PROGRAM is a Python module; also -m" },
  ["no-python"] = { help = "run PROGRAM itself, even if it ends in .py" },
  ["run-path"] = { help = "run PROGRAM with Python, whatever its name" },
  ["log-dir"] = { takes = "PATH", help = "make the run directory there" },
  ["redirects"] = {
    takes = "STREAMS",
    help = "keep 1 (stdout), 2 (stderr) or 3 (both) off the terminal, or as in 0:1,1:3; also -r",
  },
  ["tee"] = { takes = "STREAMS", help = "show those streams even so; also -t" },
  ["local-ranks-filter"] = { takes = "N,...", help = "show only these local ranks" },
  ["log-line-prefix-template"] = {
    takes = "TEXT",
    help = "the label, with ${rank}, ${local_rank}, ${role_name} and ${hostname}",
  },
  ["pass-local-rank"] = { takes = "hyphen|underscore", help = "give the program --local-rank=N, or --local_rank=N" },

  ["monitor-interval"] = { takes = "SECONDS", is_harmless = true },
  ["start-method"] = { takes = "NAME", is_harmless = true },
  ["event-log-handler"] = { takes = "NAME", is_harmless = true },
  ["signals-to-handle"] = { takes = "NAMES", is_harmless = true },
  ["logs-specs"] = { takes = "NAME", is_harmless = true },
  ["use-env"] = { is_harmless = true },

  ["duplicate-stdout-filters"] = { takes = "TEXT", instead = "jobrun writes no filtered logs; search the ranks' logs" },
  ["duplicate-stderr-filters"] = { takes = "TEXT", instead = "jobrun writes no filtered logs; search the ranks' logs" },
  ["virtual-local-rank"] = { instead = "use --env 'CUDA_VISIBLE_DEVICES=${rank:local}' --env LOCAL_RANK=0" },
  ["print-completion"] = { takes = "SHELL", instead = "jobrun's completions are installed with it" },

  ["main-py-relpath"] = { takes = "PROGRAM", is_sparks = true, help = "behave as SparK's launch script" },
  ["num-nodes"] = { takes = "N", is_sparks = true, alias = "nnodes", help = "as --nnodes" },
  ["ngpu-per-node"] = { takes = "N", is_sparks = true, alias = "nproc-per-node", help = "as --nproc-per-node" },
  ["master-address"] = { takes = "HOST", is_sparks = true, alias = "master-addr", help = "as --master-addr" },
}
