-- Which code ran: `source` in status.json, source.diff and python.json. docs/runs.md has their formats.
local fs = require "jobrun.internal.base.fs"
local json_reader = require "jobrun.internal.data.json_reader"
local json_writer = require "jobrun.internal.data.json_writer"
local plain = require "jobrun.internal.data.plain"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local code_record = {}

local PYTHON_FORMAT = 1

---@param dir string
---@param pattern string As in "source%s.diff".
---@param content? string
---@param attempts integer Those that were made with the file that is there. It is kept if they had another.
---@param is_private? boolean
---@return string? problem
local function replace(dir, pattern, content, attempts, is_private)
  local path = fs.join(dir, pattern:format(""))
  local before = fs.read(path)
  if before == content then
    return nil
  elseif before then
    while fs.kind(fs.join(dir, pattern:format("." .. attempts)), true) do
      attempts = attempts + 1
    end
    os.rename(path, fs.join(dir, pattern:format("." .. attempts)))
  end
  local reason = content and select(2, fs.replace(path, content, is_private))
  return reason and ("cannot write %s: %s"):format(path, reason)
end

---@param dir string
---@param status jobrun.Status
---@param revision jobrun.Revision
---@return string? change From what the run has on record.
function code_record.revision_change(dir, status, revision)
  local before = status.source
  if type(before) ~= "table" then
    return nil
  elseif before.commit ~= revision.commit then
    return ("the commit was %s, and is %s"):format(
      text.excerpt(tostring(before.commit):sub(1, 12)),
      revision.commit:sub(1, 12)
    )
  end
  local diff = fs.read(dir .. "/source.diff")
  if diff and revision.diff and diff ~= revision.diff then
    return "the uncommitted changes are others"
  end
  return nil
end

---@param status jobrun.Status It is changed, and not stored.
---@param revision jobrun.Revision
---@param attempts integer Those of earlier starts.
---@return string? problem
function code_record.store_revision(status, revision, attempts)
  if code_record.revision_change(status.dir, status, revision) then
    local before = assert(status.source)
    status.earlier_sources = type(status.earlier_sources) == "table" and status.earlier_sources or {}
    table.insert(status.earlier_sources, { attempts = attempts, commit = before.commit, dirty = before.dirty })
  end
  status.source = { commit = revision.commit, dirty = revision.dirty }
  -- Any changed line may hold a token.
  return replace(status.dir, "source%s.diff", revision.diff, attempts, revision.dirty)
end

---@param dir string
---@return jobrun.PythonFacts?
local function read_python(dir)
  local content = fs.read(dir .. "/python.json")
  local node = content and user_error.catch(json_reader.read, content, { name = "", layer = 0, is_data = true })
  local facts = node and node.keys and plain.from_node(node)
  if facts and facts.format == PYTHON_FORMAT and type(facts.packages) == "table" then
    return facts
  end
  return nil
end

---@param dir string
---@param facts jobrun.PythonFacts
---@return string? change From what the run has on record.
function code_record.python_change(dir, facts)
  local before, changes = read_python(dir), {}
  if not before then
    return nil
  end
  local function compare(name, old, new)
    if old ~= new then
      table.insert(changes, text.excerpt(("%s was %s, and is %s"):format(name, old or "absent", new or "absent"), 400))
    end
  end
  compare("the interpreter", before.executable, text.escape_stray_bytes(facts.executable))
  compare("Python", before.version, facts.version)
  local names = {}
  for _, packages in ipairs { before.packages, facts.packages } do
    for name in pairs(packages) do
      names[tostring(name)] = true
    end
  end
  for _, name in ipairs(text.sorted_keys(names)) do
    compare(name, before.packages[name], facts.packages[name])
  end
  if #changes > 5 then
    return ("%s; and %d more"):format(table.concat(changes, "; ", 1, 5), #changes - 5)
  end
  return changes[1] and table.concat(changes, "; ")
end

---@param dir string
---@param facts jobrun.PythonFacts
---@param attempts integer Those of earlier starts.
---@return string? problem
function code_record.store_python(dir, facts, attempts)
  local fields =
    { format = PYTHON_FORMAT, executable = facts.executable, version = facts.version, packages = facts.packages }
  local content = json_writer.encode(plain.ordered({ "format", "executable", "version", "packages" }, fields), "  ")
  return replace(dir, "python%s.json", content .. "\n", attempts)
end

return code_record
