local address = require "jobrun.internal.platform.address"
local check = require "check"
local examples = require "examples"

local cases = {}

local ENDPOINTS = {
  { text = "node-1.example:29500", host = "node-1.example", port = 29500 },
  { text = "192.0.2.1:65535", host = "192.0.2.1", port = 65535 },
  { text = "node1", host = "node1" },
  { text = "[::1]:1", host = "::1", port = 1 },
  { text = "[fe80::1%eth0]", host = "fe80::1%eth0" },
}

function cases.split_and_join_undo_each_other()
  for _, endpoint in ipairs(ENDPOINTS) do
    examples.same({ address.split(endpoint.text) }, { endpoint.host, endpoint.port }, endpoint.text)
    examples.same(address.join(endpoint.host, endpoint.port), endpoint.text, endpoint.text)
  end
end

function cases.a_malformed_endpoint_has_no_host()
  for _, text in ipairs { "", ":80", "a:", "a:x", "a:-1", "a:65536", "a:1:2", "a b", "::1", "[::1", "[::1]80" } do
    examples.same(address.split(text), nil, text)
  end
end

function cases.loopback_is_known_by_its_text()
  examples.check(address.is_loopback, {
    { "127.0.1.1", gives = true },
    { "::1", gives = true },
    { "localhost", gives = true },
    { "127.example", gives = false },
    { "192.0.2.127", gives = false },
  })
end

return check.job(cases)
