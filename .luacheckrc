std = "lua54"
max_line_length = false -- stylua wraps what can be wrapped
exclude_files = { "build*/", ".tools/" }
files["lua/meta"] = { unused_args = false }
