-- jobrun status: one run in detail, a sweep, or a list of recent ones.
local fs = require "jobrun.internal.base.fs"
local json_writer = require "jobrun.internal.data.json_writer"
local lazy = require "jobrun.internal.base.lazy"
local liveness = require "jobrun.internal.rundir.liveness"
local metrics = require "jobrun.internal.rundir.metrics"
local output = require "jobrun.internal.cli.output"
local plain = require "jobrun.internal.data.plain"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local arguments = lazy "jobrun.internal.cli.arguments"
local curve = lazy "jobrun.internal.report.curve"
local glob = lazy "jobrun.internal.base.glob"
local link = lazy "jobrun.internal.wire.link"
local loop = lazy "jobrun.internal.loop"
local rank_table = lazy "jobrun.internal.report.rank_table"
local sweep_status = lazy "jobrun.internal.cli.sweep_status"

local MOST_RUNS = 20
local SECONDS_TO_ANSWER = 5

---@param value any From a file that anyone may have edited.
---@return string
local function cell(value)
  return value ~= nil and text.excerpt(tostring(value), 300) or "-"
end

---@param status jobrun.Status
---@param stacks boolean
---@return jobrun.RankState[]?
local function ask_ranks(status, stacks)
  local fd = status.state == "running" and liveness.connect(status)
  if not fd then
    return nil
  end
  local connection, answer = link.new(fd, "status_client"), nil
  function connection.on_message(message)
    answer = message.ranks
  end
  connection:send { kind = "ask", stacks = stacks }
  loop.run(function()
    loop.wait_until(function()
      return answer or not connection.fd
    end, SECONDS_TO_ANSWER)
  end)
  return answer and plain.list(answer)
end

---@param dir string
---@param names string[]
---@param values table<string, jobrun.Node>
---@return string
local function section_of_metrics(dir, names, values)
  local figures, drawn = {}, nil
  for index, name in ipairs(names) do
    figures[index] = ("%s %s"):format(text.excerpt(name), metrics.text(values[name]))
    if name == "loss" or not drawn and name:lower():find("loss") then
      drawn = name
    end
  end
  if #figures == 0 then
    return ""
  end
  local section, points = "\n" .. table.concat(figures, ", ") .. "\n", drawn and metrics.series(dir, drawn) or {}
  if drawn and #points > 1 then
    section = section .. "\n" .. curve.draw(text.excerpt(drawn), points)
  end
  return section
end

---@param dir string
---@param flags table<string, boolean>
---@return string
local function one_run(dir, flags)
  local status, silence = liveness.status_of(dir)
  if not status then
    return user_error.raise("%s is no run directory: it has no readable status.json%s", dir, fs.spelling_hint(dir))
  end
  local ranks, names, values = ask_ranks(status, flags.stacks or false), metrics.last(dir)
  if flags.json then
    local shown = status --[[@as table]]
    shown.ranks, shown.metrics =
      ranks, plain.from_node { keys = names, fields = values, source = { name = dir, layer = 0 } }
    return json_writer.encode(shown, "  ") .. "\n"
  end
  local lines = {
    ("%s: %s%s"):format(
      cell(status.name),
      cell(status.state),
      status.exit_code and ", exit status " .. cell(status.exit_code) or ""
    ),
    ("%s rank(s), %s attempt(s), started %s on %s"):format(
      cell(status.world_size),
      cell(status.attempts),
      cell(status.started),
      cell(status.host)
    ),
  }
  if status.was_dropped then
    lines[3] =
      "Slurm no longer has its job, which never started jobrun; see any slurm-*.out, and queue it again with `jobrun submit`"
  elseif status.state == "died" then
    lines[3] = ("its supervisor (pid %s) is gone, and left no result; go on with `jobrun resume`"):format(
      cell(status.pid)
    )
  elseif status.state == "running" and not ranks then
    lines[3] = status.host == system.host() and "its supervisor doesn't answer"
      or "for its ranks, run this on " .. cell(status.host)
  end
  if type(status.source) == "table" then
    local changes = status.source.dirty and ", with the changes in source.diff" or ""
    table.insert(lines, ("commit %s%s"):format(cell(status.source.commit), changes))
  end
  if silence then
    lines[#lines + 1] = ("its last sign of life was %s ago"):format(text.elapsed(silence))
  end
  for _, line in ipairs(type(status.report) == "table" and status.report or {}) do
    lines[#lines + 1] = tostring(line)
  end
  return table.concat(lines, "\n")
    .. "\n"
    .. (ranks and #ranks > 0 and rank_table(ranks) or "")
    .. section_of_metrics(dir, names, values)
end

---@param patterns string[]
---@return jobrun.Status[]
local function statuses_under(patterns)
  local all = {}
  for _, pattern in ipairs(patterns) do
    for _, path in ipairs(glob.all(pattern .. "/status.json")) do
      local status, problem = user_error.catch(liveness.status_of, (fs.split(path)))
      if status then
        status.dir = fs.split(path)
        table.insert(all, status)
      elseif problem then
        io.stderr:write("jobrun: warning: " .. problem .. "\n")
      end
    end
  end
  return all
end

---@param all jobrun.Status[]
---@param flags table<string, boolean>
---@return string
local function recent_runs(all, flags)
  table.sort(all, function(a, b)
    return cell(a.started) .. a.dir > cell(b.started) .. b.dir
  end)
  all = table.move(all, 1, math.min(#all, MOST_RUNS), 1, {})
  local rows = { { "started", "state", "ranks", "time", "directory" } }
  for index, status in ipairs(all) do
    rows[index + 1] = {
      cell(status.started),
      cell(status.state),
      cell(status.world_size),
      type(status.seconds) == "number" and text.elapsed(status.seconds) or "-",
      cell(status.dir),
    }
  end
  if flags.json then
    return json_writer.encode(plain.list(all), "  ") .. "\n"
  elseif #all == 0 then
    return "there are no runs under runs/\n"
  end
  return text.columns(rows)
end

---@param words string[]
---@return integer status
return function(words)
  local flags, operands = arguments.simple("status", words, { json = true, stacks = true }, 1)
  local dir = operands[1]
  if not dir then
    return output(recent_runs(statuses_under { "runs/*/*", "runs/*/*/*" }, flags))
  elseif not fs.exists(dir .. "/status.json") then
    local report = sweep_status(dir, flags.json)
    if report then
      return output(report)
    end
    local all = statuses_under { dir .. "/*", dir .. "/*/*", dir .. "/*/*/*" }
    if #all > 0 then
      return output(recent_runs(all, flags))
    end
  end
  return output(one_run(dir, flags))
end
