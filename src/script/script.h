/* The embedded interpreter. Only this folder includes lua.h. */
#pragma once

/* Runs the Lua module jobrun.cli.main, and returns the exit status. */
int jr_script_main(int argc, char **argv);
