/* jobrun.internal.c.json: JSON text as nested lists, through jansson. */
#include <jansson.h>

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

/* Copies a line without its numbers. Returns where the next starts. */
static const char *copy_shape(const char *at, const char *end, char **shape)
{
    bool in_string = false;
    for (bool is_escaped = false; at < end && *at != '\n'; at++) {
        in_string ^= *at == '"' && !is_escaped;
        is_escaped = *at == '\\' && !is_escaped;
        if (in_string || !((*at >= '0' && *at <= '9') || *at == '.' || *at == '-' || *at == 'e'))
            *(*shape)++ = *at;
    }
    return at < end ? at + 1 : end;
}

static int json_last_of_each_shape(lua_State *L)
{
    enum { TEXT = 1, ROOM, NUMBERS, STARTS };
    size_t length;
    const char *text = luaL_checklstring(L, TEXT, &length);
    lua_settop(L, TEXT);
    char *shape = lua_newuserdatauv(L, length, 0);
    lua_newtable(L);
    lua_newtable(L);
    for (const char *line = text, *next; line < text + length; line = next) {
        char *shape_end = shape;
        next = copy_shape(line, text + length, &shape_end);
        lua_pushlstring(L, shape, (size_t)(shape_end - shape));
        lua_pushvalue(L, -1);
        lua_rawget(L, NUMBERS);
        lua_Integer number =
            lua_isnil(L, -1) ? (lua_Integer)lua_rawlen(L, STARTS) + 1 : lua_tointeger(L, -1);
        lua_pop(L, 1);
        lua_pushinteger(L, number);
        lua_rawset(L, NUMBERS);
        lua_pushinteger(L, line - text + 1);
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
