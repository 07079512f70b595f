local check = require "check"
local handshake = require "jobrun.internal.wire.handshake"
local messages = require "jobrun.internal.wire.messages"
local values = require "jobrun.internal.data.values"

local cases = {}

local function is_taken(reader, message, changes)
  for key, value in pairs(changes or {}) do
    message[key] = value ~= "absent" and value or nil
  end
  return messages.decode(reader, values.encode(message)) ~= nil
end

local function failed(changes)
  local message = { kind = "failed", origin = 1, attempt = 1, rank = 2, age = 0.5, failure_kind = "exit" }
  return is_taken("coordinator", message, changes)
end

function cases.a_message_has_all_its_fields_and_no_others()
  check.equal(failed(), true)
  check.equal(failed { is_secondary = true }, true)
  for _, changes in ipairs {
    { origin = "absent" },
    { attempt = "absent" },
    { failure_kind = "absent" },
    { failure_kind = "bad luck" },
    { was_spared = true },
    { rank = -1 },
    { rank = 1 << 16 },
    { rank = 2.0 },
    { age = 0 / 0 },
    { kind = "start" },
  } do
    check.equal(failed(changes), false, (next(changes)))
  end
end

function cases.lists_are_checked_to_the_bottom()
  local function done(changes)
    local message = { kind = "done", origin = 1, attempt = 1, ranks = {}, survivors = {}, log_errors = {} }
    return is_taken("coordinator", message, changes)
  end
  check.equal(done { survivors = { { pid = 1 } }, log_errors = { [0] = "full" } }, true)
  check.equal(done { survivors = { { pid = 1, name = "x" } } }, false)
  check.equal(done { survivors = { [2] = { pid = 1 } } }, false)
  check.equal(done { log_errors = { a = "full" } }, false)
end

function cases.all_that_an_agent_says_has_its_origin()
  for kind, fields in pairs(messages.readers.coordinator) do
    check.equal(fields.origin ~= nil and fields.attempt ~= nil, kind ~= "beat", kind)
  end
end

function cases.another_protocol_of_one_version_is_refused()
  local own = { version = "1", protocol = messages.PROTOCOL }
  check.equal(handshake.check_versions(own, own), nil)
  check.equal(handshake.check_versions(own, { version = "1" }).kind, "version")
  check.equal(handshake.check_versions({ version = "2", protocol = messages.PROTOCOL }, own).is_final, true)
end

return check.job(cases)
