#include "supervisor/escape.h"

#include <string.h>

/* A link holds a whole address. What is longer is taken for text, so that a stray byte hides none.
 */
#define LONGEST_SEQUENCE 2048
#define MOST_ROWS 9999

static bool is_between(char byte, char least, char most)
{
    return byte >= least && byte <= most;
}

static bool is_sequence(const char *text, size_t length, const char *sequence)
{
    return length == strlen(sequence) && memcmp(text, sequence, length) == 0;
}

/* ESC [ parameters letter */
static struct jr_piece classify_control(const char *text, size_t length)
{
    int count = 0;
    for (const char *at = text + 2; is_between(*at, '0', '9') && count <= MOST_ROWS; at++)
        count = count * 10 + (*at - '0');
    struct jr_piece piece = {JR_PIECE_OTHER, length, count > 0 ? count : 1, false};
    char letter = text[length - 1];
    if (letter == 'A' || letter == 'F') {
        piece.kind = JR_PIECE_UP;
        piece.returns = letter == 'F';
    } else if (letter == 'G' && count <= 1) {
        piece.kind = JR_PIECE_RETURN;
        piece.returns = true;
    } else if (letter == 'K' || letter == 'J') {
        piece.kind = count == 0 ? JR_PIECE_ERASE_REST : JR_PIECE_ERASE_ROW;
    } else if (letter == 'm') {
        piece.kind = JR_PIECE_STYLE;
    } else if (is_sequence(text, length, "\x1b[?25l")) {
        piece.kind = JR_PIECE_HIDE_CURSOR;
    } else if (is_sequence(text, length, "\x1b[?25h")) {
        piece.kind = JR_PIECE_SHOW_CURSOR;
    }
    return piece;
}

static struct jr_piece first_sequence(const char *text, size_t length)
{
    bool is_control = length > 1 && text[1] == '[', is_command = length > 1 && text[1] == ']';
    for (size_t at = is_control || is_command ? 2 : 1; at < length; at++) {
        char byte = text[at];
        bool is_last = is_command ? byte == '\a' || (byte == '\\' && text[at - 1] == JR_ESCAPE)
                                  : is_between(byte, is_control ? '@' : '0', '~');
        if (is_last && is_control)
            return classify_control(text, at + 1);
        if (is_last)
            return (struct jr_piece){.kind = JR_PIECE_OTHER, .length = at + 1};
        bool belongs = is_command ? byte != '\n' : is_between(byte, ' ', '?');
        if (!belongs || at == LONGEST_SEQUENCE)
            return (struct jr_piece){.kind = JR_PIECE_TEXT, .length = 1};
    }
    return (struct jr_piece){.kind = JR_PIECE_UNENDED, .length = length};
}

struct jr_piece jr_first_piece(const char *text, const char *end)
{
    if (*text == JR_ESCAPE)
        return first_sequence(text, (size_t)(end - text));
    if (*text == '\n')
        return (struct jr_piece){.kind = JR_PIECE_NEWLINE, .length = 1};
    if (*text == '\r')
        return (struct jr_piece){.kind = JR_PIECE_RETURN, .length = 1, .returns = true};
    const char *at = text;
    while (at < end && *at != JR_ESCAPE && *at != '\n' && *at != '\r')
        at++;
    return (struct jr_piece){.kind = JR_PIECE_TEXT, .length = (size_t)(at - text)};
}

size_t jr_unended_escape(const char *text, size_t length)
{
    for (const char *end = text + length; text < end;) {
        struct jr_piece piece = jr_first_piece(text, end);
        if (piece.kind == JR_PIECE_UNENDED)
            return piece.length;
        text += piece.length;
    }
    return 0;
}

bool jr_has_text(const char *text, size_t length)
{
    for (const char *end = text + length; text < end;) {
        struct jr_piece piece = jr_first_piece(text, end);
        if (piece.kind == JR_PIECE_TEXT)
            return true;
        text += piece.length;
    }
    return false;
}

size_t jr_strip_escapes(char *text, size_t length)
{
    size_t kept = 0;
    for (size_t at = 0; at < length;) {
        struct jr_piece piece = jr_first_piece(text + at, text + length);
        if (text[at] != JR_ESCAPE || piece.kind == JR_PIECE_TEXT ||
            piece.kind == JR_PIECE_UNENDED) {
            memmove(text + kept, text + at, piece.length);
            kept += piece.length;
        }
        at += piece.length;
    }
    return kept;
}
