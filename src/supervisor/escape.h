/* The escape sequences in what a program writes to a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define JR_ESCAPE '\x1b'

enum jr_piece_kind {
    JR_PIECE_TEXT,
    JR_PIECE_NEWLINE,
    JR_PIECE_RETURN, /* to the start of the row */
    JR_PIECE_UP,
    JR_PIECE_ERASE_ROW,
    JR_PIECE_ERASE_REST,
    JR_PIECE_STYLE,
    JR_PIECE_HIDE_CURSOR,
    JR_PIECE_SHOW_CURSOR,
    JR_PIECE_OTHER,
    JR_PIECE_UNENDED /* a sequence whose rest has not come */
};

struct jr_piece {
    enum jr_piece_kind kind;
    size_t length; /* at least 1 */
    int rows;      /* of JR_PIECE_UP */
    bool returns;  /* it also goes to the start of the row */
};

/* `text` must be before `end`. */
struct jr_piece jr_first_piece(const char *text, const char *end);

/* The length of the unended sequence that `text` ends in, or 0. */
size_t jr_unended_escape(const char *text, size_t length);

bool jr_has_text(const char *text, size_t length);

/* Removes the whole sequences, and returns the new length. */
size_t jr_strip_escapes(char *text, size_t length);
