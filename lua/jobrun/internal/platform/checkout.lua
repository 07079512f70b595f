-- Asks git for a checkout's commit and changes. A repository's configuration can name programs, and none may run.
local capture = require "jobrun.internal.platform.capture"
local process = require "jobrun.internal.c.process"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local checkout = {}

local KIB, MIB = 1024, 1024 * 1024
local MOST_FOR_A_FILE, MOST_IN_ALL, MOST_READ = 256 * KIB, MIB, 32 * MIB
local MOST_NOTES = 1000
local SECONDS_IN_CHILD = 10

-- stylua: ignore
local SECRET_NAMES = {
  ".env", ".env.*", "*.env", ".envrc", ".netrc", ".pypirc", ".npmrc", "*.pem", "*.key", "*.token",
  "id_rsa", "id_ecdsa", "id_ed25519", "credentials", "credentials.*", "secret.*", "secrets.*",
}

---@class jobrun.Revision
---@field commit string
---@field dirty? boolean Absent if git could not tell.
---@field diff? string

---@param root string
---@param options string[]
---@param ... string
---@return string? output
---@return integer? code
local function git(root, options, ...)
  local words = { "git", "-C", root, "--no-pager", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null" }
  table.move(options, 1, #options, #words + 1, words)
  table.move({ ... }, 1, select("#", ...), #words + 1, words)
  return capture(words, MOST_READ)
end

---@param root string
---@return string[]? options They turn every filter off. Nil if that can't be done.
local function without_filters(root)
  local names, code = git(root, {}, "config", "-z", "--name-only", "--get-regexp", "^filter\\.")
  if not names or code ~= 0 and code ~= 1 then
    return nil
  end
  local options = { "-c", "core.bigFileThreshold=8m" }
  for name in names:gmatch("%Z+") do
    if name:find("=", 1, true) then
      return nil
    end
    table.move({ "-c", name .. "=" }, 1, 2, #options + 1, options)
  end
  return options
end

---@param patch string One file's.
---@return boolean
local function may_hold_secrets(patch)
  local name = patch:match("^[^\n]*"):gsub('"$', ""):match("[^/]*$")
  for _, pattern in ipairs(SECRET_NAMES) do
    if system.matches(pattern, name) then
      return true
    end
  end
  return patch:find("PRIVATE KEY-----", 1, true) ~= nil
end

---A file that is left out is named with its hashes, so that a further change to it still shows.
---@param diff string
---@param is_whole boolean
---@return string
local function within_limits(diff, is_whole)
  local notes, patches, bytes, from = {}, {}, 0, 1
  while from <= #diff do
    local last = diff:find("\ndiff --git ", from, true) or #diff
    local patch, why = diff:sub(from, last), nil
    if may_hold_secrets(patch) then
      why = "may hold a secret"
    elseif #patch > MOST_FOR_A_FILE or bytes + #patch > MOST_IN_ALL or last == #diff and not is_whole then
      why = "is too large"
    elseif patch:find("\nBinary files ", 1, true) then
      -- `git apply` would refuse the whole diff.
      why = "is binary or very large"
    end
    if not why then
      table.insert(patches, patch)
      bytes = bytes + #patch
    elseif #notes < MOST_NOTES then
      local files, hashes = patch:match("^diff %-%-git ([^\n]*)") or "", patch:match("\nindex (%S*)") or ""
      table.insert(notes, ("# left out, since it %s: %s %s\n"):format(why, files, hashes))
    else
      is_whole = false
    end
    from = last + 1
  end
  if not is_whole then
    table.insert(notes, "# further changes are left out\n")
  end
  return table.concat(notes) .. table.concat(patches)
end

---@param root string
---@param commit string
---@return string? diff
local function changes_since(root, commit)
  local options = without_filters(root)
  if not options then
    return nil
  end
  -- Unlike `git diff`, this never writes the index. A submodule's own files are for its own configuration.
  local flags = { "--patch", "--full-index", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty" }
  local diff, code = git(root, options, "diff-index", commit, table.unpack(flags))
  if not diff or code and code ~= 0 then
    return nil
  end
  return within_limits(diff, code == 0)
end

---In a process of its own, whose variables it changes.
---@param root string
---@return string description For `decode`.
function checkout.describe(root)
  for _, name in ipairs { "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_CONFIG", "GIT_DIFF_OPTS" } do
    system.setenv(name, nil)
  end
  -- A partial clone would fetch what it lacks.
  system.setenv("GIT_ALLOW_PROTOCOL", "")
  system.setenv("GIT_NO_LAZY_FETCH", "1")
  local printed, code = git(root, {}, "rev-parse", "--verify", "--quiet", "HEAD")
  local commit = code == 0 and assert(printed):match("^(%x+)\n$")
  if not commit then
    return ""
  end
  local diff = changes_since(root, commit)
  return diff and commit .. "\n" .. diff or commit
end

---For a command that has no supervisor to end what git leaves behind.
---@param root string
---@return string description
function checkout.describe_in_child(root)
  local _, description = process.in_child(function()
    supervisor.adopt_orphans()
    local is_sound, described = process.in_child(function()
      return checkout.describe(root)
    end, SECONDS_IN_CHILD)
    supervisor.end_descendants()
    return is_sound and described or ""
  end, math.huge)
  return description
end

---@param description string
---@return jobrun.Revision?
function checkout.decode(description)
  local commit, diff = description:match("^(%x+)\n(.*)$")
  if commit then
    return { commit = commit, dirty = diff ~= "", diff = diff }
  elseif description:find("^%x+$") then
    return { commit = description }
  end
  return nil
end

return checkout
