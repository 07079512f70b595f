"""Jobs with job hooks."""

ARGUMENTS = {
    "prepare": "job",
    "before_command": "job, process",
    "on_output": "job, line",
    "on_metrics": "job, metrics",
    "on_failure": "job, failure",
}


def table_of(**hooks):
    """The first hook's body is on line 2, the next on line 3, and so on."""
    return "{\n" + "".join(f"{name} = function({ARGUMENTS[name]}) {body} end,\n" for name, body in hooks.items()) + "}"


def shell_job(jobrun, script, keys="", **hooks):
    head = f"return {{ command = {{ 'sh', '-c', [=[{script}]=] }}, hooks = {{ job = "
    return jobrun.write("job.lua", f"{head}{table_of(**hooks)} }}, {keys} }}".encode())


def lua_job(jobrun, body, keys="", **hooks):
    head = f"return {{ hooks = {{ run = function(ctx) {body} end, job = "
    return jobrun.write("job.lua", f"{head}{table_of(**hooks)} }}, {keys} }}".encode())
