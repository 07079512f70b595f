-- Paths, and whole files. A failure is `nil, reason, errno`, and the reason doesn't repeat the path.
local drafts = require "jobrun.internal.base.drafts"
local lazy = require "jobrun.internal.base.lazy"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local spelling = lazy "jobrun.internal.base.spelling"

local fs = {}

local PIECE_BYTES = 65536

---@param folder string
---@param name string
---@return string
function fs.join(folder, name)
  if folder == "" or folder == "." or name:sub(1, 1) == "/" then
    return name
  end
  return folder .. (folder:sub(-1) == "/" and "" or "/") .. name
end

---@param path string
---@return string folder
---@return string name
function fs.split(path)
  local folder, name = path:match("^(.*)/([^/]*)$")
  if not folder then
    return ".", path
  elseif folder == "" then
    return "/", name
  end
  return folder, name
end

---@param path string
---@return string stem
---@return string? extension In lower case.
function fs.stem(path)
  local _, name = fs.split(path)
  local stem, extension = name:match("^(.+)%.([^.]*)$")
  return stem or name, extension and extension:lower()
end

---@param path string
---@return string
function fs.expand_home(path)
  local user, rest = path:match("^~([^/%z]*)(.*)$")
  if not user then
    return path
  end
  local home
  if user == "" then
    home = os.getenv("HOME")
  end
  home = home or system.home_of(user)
  return home and home .. rest or path
end

---@param code? integer
---@return boolean is_proof There is nothing of that name. Any other error says nothing of that.
function fs.means_absent(code)
  return code == system.ENOENT or code == system.ENOTDIR or code == system.ENAMETOOLONG
end

---Nil on any failure, so only for where it does no harm to take that for absence; else see `look`.
---@param path string
---@param link_itself? boolean
---@return "file"|"folder"|"other"? kind
---@return string? reason
---@return integer? code
function fs.kind(path, link_itself)
  if path:find("\0", 1, true) then
    return nil, "the name has a zero byte", system.ENOENT
  end
  return system.kind(path, link_itself)
end

---@param path string
---@param link_itself? boolean
---@return "file"|"folder"|"other"|false|nil kind False if there is nothing of that name.
---@return string? reason
---@return integer? code
function fs.look(path, link_itself)
  local kind, reason, code = fs.kind(path, link_itself)
  if fs.means_absent(code) then
    return false
  end
  return kind, reason, code
end

---Refuses if it can't be known.
---@param path string
---@param link_itself? boolean
---@return "file"|"folder"|"other"|false kind
function fs.exists(path, link_itself)
  local kind, reason = fs.look(path, link_itself)
  if kind == nil then
    user_error.raise("cannot look at %s: %s", path, reason)
  end
  return kind or false
end

---@param folder string
---@return string[]? names None if there is no such folder.
---@return string? reason
function fs.list(folder)
  local names, reason, code = system.list(folder)
  if fs.means_absent(code) then
    return {}
  end
  return names, reason
end

fs.is_writable = system.is_writable

---@param path string
---@return string
function fs.absolute(path)
  local real = fs.kind(path) and system.real_path(path)
  return real or fs.join(system.real_path(".") or ".", path)
end

---"; did you mean 'x'?" for a path that doesn't exist, or nothing.
---@param path string
---@return string
function fs.spelling_hint(path)
  local folder, name = fs.split(path)
  local names = {}
  if not fs.kind(path) and fs.kind(folder) then
    names = system.list(folder) or {}
  end
  table.sort(names)
  local nearest = spelling.nearest(name, names)
  for _, other in ipairs(names) do
    if fs.stem(other) == name then
      nearest = other
    end
  end
  return nearest and ("; did you mean '%s'?"):format(fs.join(folder, nearest)) or ""
end

---@param path string
---@param mode openmode
---@return file*? file
---@return string? reason
---@return integer? code
function fs.open(path, mode)
  if path:find("\0", 1, true) then
    return nil, "the name has a zero byte", system.ENOENT
  end
  local file, message, code = io.open(path, mode)
  return file, message and message:sub(#path + 3), code
end

---@param path string
---@param most? integer Stop once there are more bytes than this.
---@return string? content
---@return string? reason
---@return integer? code
function fs.read(path, most)
  local file <close>, reason, code = fs.open(path, "rb")
  if not file then
    return nil, reason, code
  end
  local pieces, size = {}, 0
  while not most or size <= most do
    local piece, problem = file:read(PIECE_BYTES)
    if problem then
      return nil, problem
    elseif not piece then
      break
    end
    pieces[#pieces + 1], size = piece, size + #piece
    if #piece < PIECE_BYTES then
      break
    end
  end
  return table.concat(pieces)
end

---A file, a link or an empty folder.
---@param path string
---@return boolean? done
---@return string? reason
---@return integer? code
function fs.remove(path)
  local done, message, code = os.remove(path)
  return done, message and message:sub(#path + 3), code
end

---Readers see the old content or the new, never a part; also after a power cut.
---@param path string
---@param content string
---@param is_private? boolean Only its owner can read it.
---@param draft? string Where it is written first.
---@return boolean? done
---@return string? reason
function fs.replace(path, content, is_private, draft)
  if path:find("\0", 1, true) then
    return nil, "the name has a zero byte"
  end
  draft = draft or drafts.path_for(path)
  local done, reason = system.write_new(draft, content, is_private)
  if done then
    done, reason = os.rename(draft, path)
  end
  if not done then
    os.remove(draft)
  end
  return done, reason
end

---Renames a file to the first free of PATH.1, PATH.2 and so on.
---@param path string
---@return boolean? done
---@return string? reason
function fs.set_aside(path)
  for number = 1, math.maxinteger do
    local kind, reason = fs.look(path .. "." .. number, true)
    if kind == false then
      return os.rename(path, path .. "." .. number)
    elseif not kind then
      return nil, reason
    end
  end
end

---@type table<string, file*>
local appended = {}

---One write, so that it stays whole among other writers'. The file stays open for the next.
---@param path string
---@param content string
---@return boolean? done
---@return string? reason
function fs.append(path, content)
  ---@type file*?, string?
  local file, reason = appended[path], nil
  if not file then
    file, reason = fs.open(path, "ab")
    if file and file:setvbuf "no" then
      appended[path] = file
    end
  end
  if file then
    reason = select(2, file:write(content))
  end
  return not reason or nil, reason
end

---With all that is in it. Links are removed, and not followed.
---@param path string
---@return boolean? done
---@return string? reason The first.
function fs.remove_folder(path)
  ---@type string[]?, string?
  local names, problem = {}, nil
  if fs.kind(path, true) == "folder" then
    names, problem = fs.list(path)
  end
  for _, name in ipairs(names or {}) do
    local _, reason = fs.remove_folder(path .. "/" .. name)
    problem = problem or reason
  end
  local done, reason, code = fs.remove(path)
  if done or fs.means_absent(code) then
    return true
  end
  return nil, problem or reason
end

---Makes the folder and its missing parents.
---@param path string
---@return boolean? done
---@return string? reason
function fs.make_folders(path)
  if path:find("\0", 1, true) then
    return nil, "the name has a zero byte"
  end
  for stop in (path .. "/"):gmatch("[^/]()/") do
    local folder = path:sub(1, stop - 1)
    if system.kind(folder) ~= "folder" then
      local made, reason, code = system.make_folder(folder)
      -- On NFS a folder that another node has just made may still be remembered as absent.
      local kind = made and "folder" or system.kind(folder)
      if kind and kind ~= "folder" then
        return nil, folder .. " is not a folder"
      elseif not kind and code ~= system.EEXIST then
        return nil, reason
      end
    end
  end
  return true
end

---Makes an empty file, and its folder. Of several who try, on any hosts, all but one get EEXIST.
---@param path string
---@return boolean? done
---@return string? reason
---@return integer? code
function fs.claim(path)
  local done, reason = fs.make_folders((fs.split(path)))
  if not done then
    return nil, reason
  end
  return system.create_exclusively(path)
end

return fs
