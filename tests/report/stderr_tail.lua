local check = require "check"
local frames = require "jobrun.internal.report.frames"
local python_frames = require "jobrun.internal.base.python_frames"
local stderr_tail = require "jobrun.internal.report.stderr_tail"

local cases = {}

local function traceback(exception)
  return 'Traceback (most recent call last):\n  File "t.py", line 1, in f\n' .. exception
end

function cases.the_last_traceback_is_kept_without_labels_bars_or_warnings()
  local labelled = traceback("ValueError: x"):gsub("[^\n]+", "[rank1]: %0")
  local tail = stderr_tail.read("10%\r50%\n" .. traceback "KeyError: old\n" .. labelled .. "\n[W] at exit\n")
  check.equal(tail, { text = traceback "ValueError: x", has_traceback = true, is_secondary = false })
end

function cases.without_one_the_last_lines_are()
  check.equal(stderr_tail.read("1\n2\n3\n\n4\n5\na\rb\n").text, "2\n3\n4\n5\nb")
  check.equal(stderr_tail.read(traceback "Error\n" .. ("went on\n"):rep(31)).has_traceback, false)
end

function cases.a_lost_peer_counts_only_at_the_root_of_a_chain()
  local link = "\nDuring handling of the above exception, another exception occurred:\n"
  local lost, own = traceback "RuntimeError: Connection reset by peer", traceback "ValueError: x"
  check.equal(stderr_tail.read(lost .. link .. own).is_secondary, true)
  check.equal(stderr_tail.read(own .. link .. lost).is_secondary, false)
end

function cases.only_the_users_frames_are_shown()
  local stack =
    "[C]: in a\n[C]: in sleep\njobrun/internal/rank/context.lua:1: in sleep\nj.lua:2: in a function\n[C]: in x\n"
  check.equal(frames.of_lua(stack), { "[C]: in sleep", "j.lua:2" })
  check.equal(frames.of_lua "[C]: in x\n", nil)
  local dump = 'Thread (most recent call first):\n  File "a.py", line 1 in t\n\nCurrent (most recent call first):\n'
  check.equal(python_frames.parse(dump .. '  File "b.py", line 2 in f\n'), { "b.py:2: in f" })
end

return check.job(cases)
