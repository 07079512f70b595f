#include "supervisor/drawing.h"

#include <limits.h>
#include <string.h>

#include "supervisor/escape.h"

/* Up to the next move of the cursor. Each character counts as one column. */
static size_t width_of_row(const char *text, const char *end)
{
    size_t width = 0;
    while (text < end) {
        struct jr_piece piece = jr_first_piece(text, end);
        if (piece.returns || piece.kind == JR_PIECE_UP)
            break;
        for (size_t i = 0; piece.kind == JR_PIECE_TEXT && i < piece.length; i++)
            width += (text[i] & 0xc0) != 0x80;
        text += piece.length;
    }
    return width;
}

/* A bar that wraps can't be redrawn, and some take their width from stdin, which has no label. */
static bool label_would_wrap(enum jr_channel channel, const char *label, const char *text,
                             const char *end)
{
    size_t columns = jr_console_size(channel).ws_col, width = width_of_row(text, end);
    return width <= columns && width + width_of_row(label, label + strlen(label)) > columns;
}

static void move_up(struct jr_drawing *drawing, enum jr_channel channel, const void *writer,
                    struct jr_piece piece)
{
    int rows = piece.rows < drawing->own_rows ? piece.rows : drawing->own_rows;
    jr_console_move_up(channel, writer, rows);
    if (piece.returns)
        jr_console_write(channel, writer, "", "\r", 1);
    drawing->own_rows -= rows;
}

void jr_drawing_show(struct jr_drawing *drawing, enum jr_channel channel, const void *writer,
                     const char *label, const char *text, size_t length)
{
    if (!jr_console_wrote_last(channel, writer))
        drawing->own_rows = 0;
    bool is_new_line = !jr_console_continues(channel, writer);
    if (is_new_line)
        drawing->row_has_text = drawing->is_redrawing = false;
    for (const char *end = text + length; text < end;) {
        struct jr_piece piece = jr_first_piece(text, end);
        bool is_visible = piece.kind == JR_PIECE_TEXT || piece.kind == JR_PIECE_STYLE;
        const char *lead = "";
        if (is_visible && !drawing->row_has_text) {
            bool is_bar = drawing->is_redrawing || drawing->hides_cursor;
            lead = is_bar && label_would_wrap(channel, label, text, end) ? "" : label;
            drawing->row_has_text = true;
        } else if (piece.kind == JR_PIECE_NEWLINE && is_new_line && !drawing->row_has_text &&
                   !drawing->is_redrawing) {
            lead = label;
        }
        if (piece.kind == JR_PIECE_UP) {
            move_up(drawing, channel, writer, piece);
        } else if (piece.kind == JR_PIECE_HIDE_CURSOR || piece.kind == JR_PIECE_SHOW_CURSOR) {
            drawing->hides_cursor = piece.kind == JR_PIECE_HIDE_CURSOR;
            jr_console_control(channel, text, piece.length);
        } else {
            jr_console_write(channel, writer, lead, text, piece.length);
        }
        if (piece.returns) {
            drawing->row_has_text = false;
            drawing->is_redrawing = true;
        } else if (piece.kind == JR_PIECE_NEWLINE && drawing->own_rows < INT_MAX) {
            drawing->own_rows++;
        }
        text += piece.length;
    }
}

void jr_drawing_end(struct jr_drawing *drawing, enum jr_channel channel)
{
    static const char reset[] = "\x1b[0m\x1b[?25h";
    if (drawing->hides_cursor)
        jr_console_control(channel, reset, strlen(reset));
    drawing->hides_cursor = false;
}

size_t jr_label_width(const char *label)
{
    return width_of_row(label, label + strlen(label));
}
