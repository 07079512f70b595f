-- This rank plays a supervisor with two attempts, whose ranks have left real processes behind.
local check = require "check"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

---@param prefix string What starts it.
---@return integer pid
local function leave_orphan(prefix)
  local shell <close> = assert(io.popen(prefix .. " sh -c 'echo $$; read -r _ < fifo' &"))
  return shell:read "n"
end

---@return any
local function attempt_in(dir, pid)
  return { ranks = { { pid = pid } }, work = { log_dir = dir } }
end

local function check_found(find, expected)
  local found = find()
  table.sort(found)
  table.sort(expected)
  assert(table.concat(found, " ") == table.concat(expected, " "), "it found " .. table.concat(found, " "))
end

return check.job {
  ["an attempt takes only its own, and the last takes the rest"] = function()
    -- Loaded anew, since this rank has inherited the knowledge of its own attempt.
    package.loaded["jobrun.internal.agent.orphans"] = nil
    local orphans = require "jobrun.internal.agent.orphans"
    supervisor.adopt_orphans()
    assert(os.execute "mkfifo fifo")
    local own_group = system.pid()
    local in_group, marked = leave_orphan "env -i", leave_orphan "JOBRUN_DIR=/a setsid"
    local others_rank, others = leave_orphan "JOBRUN_DIR=/a setsid", leave_orphan "JOBRUN_DIR=/ab setsid"
    local unknown, spared = leave_orphan "env -i setsid", leave_orphan "JOBRUN_DIR=/a setsid"
    local first, second = attempt_in("/a", own_group), attempt_in("/ab", others_rank)
    orphans.note_attempt(second, true)
    check_found(orphans.finder(first, { [spared] = true }), { in_group, marked })
    orphans.note_attempt(second, false)
    check_found(orphans.finder(second, { [spared] = true }), { in_group, marked, others_rank, others, unknown })
  end,
}
