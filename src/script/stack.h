/* Where a rank's Lua is, put in the control block when the supervisor asks and when the process
 * crashes. */
#pragma once

#include <lua.h>
#include <stdbool.h>
#include <string.h>

void jr_stack_serve(lua_State *L);

/* Now, unasked. */
void jr_stack_note(lua_State *L);

/* One line for each frame, innermost first. It allocates nothing. */
void jr_stack_describe(lua_State *L, char *text, size_t size);

/* Whether a frame with "Sl" filled in is at a line of the user's Lua. */
static inline bool jr_is_users(const lua_Debug *frame)
{
    return frame->currentline > 0 && memcmp(frame->short_src, "jobrun/", strlen("jobrun/")) != 0;
}
