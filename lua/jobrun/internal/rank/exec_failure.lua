-- Why a program can't be started. The kernel gives the same few errors for the file, its interpreter and its loader.
local fs = require "jobrun.internal.base.fs"
local native = require "jobrun.internal.c.rank"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local exec_failure = {}

local HEAD_BYTES = 4096
-- The kernel follows no more.
local MOST_INTERPRETERS = 4
local ELF, BYTE_ORDER_MARK = "\127ELF", "\xEF\xBB\xBF"
local PT_INTERP = 3
local MACHINES =
  { [3] = "x86", [21] = "ppc64", [22] = "s390", [40] = "arm", [62] = "x86_64", [183] = "aarch64", [243] = "riscv" }

---@param path string
---@return string head Empty if it can't be read.
local function head_of(path)
  local file <close> = io.open(path, "rb")
  return file and file:read(HEAD_BYTES) or ""
end

---@param head string
---@return string? machine
local function machine_of(head)
  if head:sub(1, #ELF) == ELF and #head >= 20 then
    local number = (head:byte(6) == 2 and ">I2" or "<I2"):unpack(head, 19)
    return MACHINES[number] or ("machine type %d"):format(number)
  end
end

---It raises an error if the head is cut short.
---@param head string Of a little-endian ELF file.
---@return string? path
local function loader_of(head)
  local header, entry = "<I4 I4 I4 I2 I2 I2", "<I4 I4"
  local is_wide = head:byte(5) == 2
  if is_wide then
    header, entry = "<I8 I8 I4 I2 I2 I2", "<I4 xxxx I8"
  end
  local first, _, _, _, size, count = header:unpack(head, is_wide and 33 or 29)
  for index = 0, count - 1 do
    local kind, offset = entry:unpack(head, first + index * size + 1)
    if kind == PT_INTERP then
      return (("z"):unpack(head, offset + 1))
    end
  end
end

---@param head string
---@return string? cause
local function explain_binary(head)
  local machine, own = machine_of(head), machine_of(head_of "/proc/self/exe")
  if own and machine ~= own then
    return ("it was built for %s, and this machine is %s"):format(machine, own)
  end
  local is_whole, loader = pcall(loader_of, head)
  if is_whole and loader and not fs.kind(loader) then
    return ("it needs the loader %s, which this machine lacks; use a build for this system"):format(text.quote(loader))
  end
end

---@param path string
---@param head string
---@return boolean
local function looks_like_python(path, head)
  -- Only its first statement counts, since a shell script may hold Python further down.
  local code = ("\n" .. head):gsub("\n#[^\n]*", ""):gsub("^%s+", "")
  return (path:find("%.py$") or code:find("^import %a") or code:find("^from %S+ import ") or code:find('^"""')) ~= nil
end

---@param path string A file that the kernel doesn't know how to run.
---@return boolean
function exec_failure.is_shell_script(path)
  local head = head_of(path)
  local names_interpreter = head:find("^#!%s*/") or head:find("^" .. BYTE_ORDER_MARK .. "#!")
  local is_binary = head:sub(1, #ELF) == ELF or head:find("^[^\n]*\0")
  return not (names_interpreter or is_binary or looks_like_python(path, head))
end

---@param path string
---@return string? cause
local function explain_file(path)
  local kind, _, code = system.kind(path)
  local target = not kind and system.read_link(path)
  if code == system.EACCES then
    return "a folder above it may not be entered"
  elseif target and code == system.ENOENT then
    return ("it is a link to %s, which doesn't exist"):format(text.quote(target))
  elseif not kind and fs.means_absent(code) then
    return "there is no such file" .. fs.spelling_hint(path)
  elseif kind == "folder" then
    return "it is a folder"
  elseif kind == "other" then
    return "it is not a regular file"
  elseif kind and native.forbids_exec(path) then
    return "its file system is mounted with noexec; move it, or put its interpreter first in the command"
  elseif kind and not native.may_exec(path) then
    return "it is not executable; run chmod +x on it"
  end
end

---@param path string
---@param depth integer Of interpreters.
---@return string? cause
local function explain(path, depth)
  local cause = explain_file(path)
  if cause then
    return cause
  end
  local head = head_of(path)
  local interpreter = head:match("^#![ \t]*([^ \t\n\0]+)")
  if machine_of(head) then
    return explain_binary(head)
  elseif head:find("^" .. BYTE_ORDER_MARK .. "#!") then
    return "a byte order mark stands before its #! line; save it as UTF-8 without one"
  elseif head:find("^#![^\n]*\r\n") then
    return "its #! line ends in a carriage return; change its line ends from CRLF to LF"
  elseif interpreter and depth == MOST_INTERPRETERS then
    return "it is one script too many in a chain of #! lines"
  elseif interpreter then
    cause = explain(interpreter, depth + 1)
    return cause and ("its #! line names %s, and %s"):format(text.quote(interpreter), cause)
  elseif looks_like_python(path, head) then
    return "it has no #! line; add #!/usr/bin/env python3, or put python3 first in the command"
  elseif head ~= "" then
    return "it is neither a Linux program nor a script with a #! line"
  end
end

---@param path string
---@param reason string The system's words for `code`.
---@param code integer
---@return string
function exec_failure.explain(path, reason, code)
  local is_vague = fs.means_absent(code) or code == system.EACCES or code == system.ELOOP or code == native.ENOEXEC
  local cause = is_vague and explain(path, 0)
  if not cause and code == native.ENOEXEC then
    return "it is damaged, or is no program"
  end
  return cause or reason
end

---@param name string It was looked for on the PATH.
---@return string
function exec_failure.explain_absence(name)
  if fs.kind(name) == "file" then
    return ("it is not on the PATH; for the file in this folder, write ./%s"):format(name)
  end
  return "it is not on the PATH"
end

return exec_failure
