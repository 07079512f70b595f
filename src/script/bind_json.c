/* jobrun.internal.c.json: JSON text as nested lists, through jansson. */
#include <jansson.h>
#include <limits.h>
#include <string.h>

#include "script/bindings.h"

struct document_handle {
    const struct jr_handle_type *type;
    json_t *root;
};

static const struct jr_handle_type document_type = {"json document",
                                                    sizeof(struct document_handle)};

static int document_close(lua_State *L)
{
    struct document_handle *handle = jr_check_handle(L, 1, &document_type);
    json_decref(handle->root);
    handle->root = NULL;
    return 0;
}

static void push_value(lua_State *L, json_t *value);

/* {"list", item...}, {"map", key, value...} or {"null"}: order, nulls and empty kinds all survive.
 */
static void push_tagged(lua_State *L, json_t *value)
{
    luaL_checkstack(L, 4, "JSON nested too deeply");
    lua_newtable(L);
    lua_pushstring(L, json_is_array(value) ? "list" : json_is_object(value) ? "map" : "null");
    lua_Integer length = 1;
    lua_rawseti(L, -2, length);
    for (size_t i = 0; i < json_array_size(value); i++) {
        push_value(L, json_array_get(value, i));
        lua_rawseti(L, -2, ++length);
    }
    for (void *field = json_object_iter(value); field != NULL;
         field = json_object_iter_next(value, field)) {
        lua_pushstring(L, json_object_iter_key(field));
        lua_rawseti(L, -2, ++length);
        push_value(L, json_object_iter_value(field));
        lua_rawseti(L, -2, ++length);
    }
}

static void push_value(lua_State *L, json_t *value)
{
    if (json_is_string(value)) {
        lua_pushlstring(L, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        lua_pushinteger(L, json_integer_value(value));
    } else if (json_is_real(value)) {
        lua_pushnumber(L, json_real_value(value));
    } else if (json_is_boolean(value)) {
        lua_pushboolean(L, json_is_true(value));
    } else {
        push_tagged(L, value);
    }
}

static int json_parse(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    size_t flags =
        JSON_DECODE_ANY | JSON_ALLOW_NUL | (lua_toboolean(L, 2) ? JSON_REJECT_DUPLICATES : 0);
    struct document_handle *handle = jr_push_handle(L, &document_type);
    json_error_t error;
    handle->root = json_loadb(text, length, flags, &error);
    if (handle->root == NULL) {
        luaL_pushfail(L);
        lua_pushstring(L, error.text);
        lua_pushinteger(L, error.line);
        return 3;
    }
    push_value(L, handle->root);
    json_decref(handle->root);
    handle->root = NULL;
    return 1;
}

/* Every key and value but the first follows one of these marks, so a huge file is refused unparsed.
 */
static int json_count_nodes(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    lua_Integer count = 1;
    bool in_string = false;
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        in_string ^= c == '"';
        i += in_string && c == '\\';
        count += !in_string && (c == ',' || c == ':' || c == '[' || c == '{');
    }
    lua_pushinteger(L, count);
    return 1;
}

enum { MOST_GAPS = 128 };

/* A line without its numbers. */
struct shape {
    char *text;
    size_t length;
    size_t gaps[MOST_GAPS]; /* Where in the text the first numbers were. */
    size_t gap_count;
};

static const char *skip_number(const char *at, const char *end)
{
    static const bool is_numeric[UCHAR_MAX + 1] = {
        ['0'] = true, ['1'] = true, ['2'] = true, ['3'] = true, ['4'] = true,
        ['5'] = true, ['6'] = true, ['7'] = true, ['8'] = true, ['9'] = true,
        ['.'] = true, ['-'] = true, ['e'] = true};
    while (at < end && is_numeric[(unsigned char)*at])
        at++;
    return at;
}

static void copy_shape(const char *at, const char *end, struct shape *shape)
{
    size_t length = 0;
    shape->gap_count = 0;
    for (bool in_string = false, is_escaped = false; at < end;) {
        const char *after = in_string ? at : skip_number(at, end);
        if (after == at) {
            in_string ^= *at == '"' && !is_escaped;
            is_escaped = *at == '\\' && !is_escaped;
            shape->text[length++] = *at++;
        } else {
            if (shape->gap_count < MOST_GAPS)
                shape->gaps[shape->gap_count++] = length;
            at = after;
        }
    }
    shape->length = length;
}

/* Several times as fast as a copy. It misses a line whose numbers stand in other places. */
static bool has_shape(const char *at, const char *end, const struct shape *shape)
{
    size_t done = 0;
    for (size_t gap = 0; gap < shape->gap_count; gap++) {
        size_t length = shape->gaps[gap] - done;
        if ((size_t)(end - at) < length || memcmp(at, shape->text + done, length) != 0)
            return false;
        at = skip_number(at + length, end);
        done += length;
    }
    size_t rest = shape->length - done;
    return (size_t)(end - at) == rest && memcmp(at, shape->text + done, rest) == 0;
}

/* The place of a shape in `starts`: the next free one, if it is new. */
static lua_Integer number_of_shape(lua_State *L, int numbers, int starts, const struct shape *shape)
{
    lua_pushlstring(L, shape->text, shape->length);
    lua_pushvalue(L, -1);
    lua_rawget(L, numbers);
    lua_Integer number =
        lua_isnil(L, -1) ? (lua_Integer)lua_rawlen(L, starts) + 1 : lua_tointeger(L, -1);
    lua_pop(L, 1);
    lua_pushinteger(L, number);
    lua_rawset(L, numbers);
    return number;
}

static int json_last_of_each_shape(lua_State *L)
{
    enum { TEXT = 1, ROOM, NUMBERS, STARTS };
    size_t length;
    const char *text = luaL_checklstring(L, TEXT, &length);
    lua_settop(L, ROOM);
    lua_newtable(L);
    lua_newtable(L);
    struct shape shape = {.text = NULL};
    size_t room = 0;
    lua_Integer number = 0;
    for (size_t start = 0, line_length; start < length; start += line_length + 1) {
        const char *line = text + start, *newline = memchr(line, '\n', length - start);
        line_length = newline != NULL ? (size_t)(newline - line) : length - start;
        /* Most lines are like the one before. */
        if (shape.text == NULL || !has_shape(line, line + line_length, &shape)) {
            if (shape.text == NULL || line_length >= room) {
                room = 2 * line_length + 1;
                shape.text = lua_newuserdatauv(L, room, 0);
                lua_replace(L, ROOM);
            }
            copy_shape(line, line + line_length, &shape);
            number = number_of_shape(L, NUMBERS, STARTS, &shape);
        }
        lua_pushinteger(L, (lua_Integer)start + 1);
        lua_rawseti(L, STARTS, number);
    }
    return 1;
}

int jr_open_json(lua_State *L)
{
    static const luaL_Reg functions[] = {{"parse", json_parse},
                                         {"count_nodes", json_count_nodes},
                                         {"last_of_each_shape", json_last_of_each_shape},
                                         {NULL, NULL}};
    luaL_newmetatable(L, document_type.name);
    lua_pushcfunction(L, document_close);
    lua_setfield(L, -2, "__gc");
    luaL_newlib(L, functions);
    return 1;
}
