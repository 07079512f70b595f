#include "supervisor/transcript.h"

#include <string.h>

#include "base/numbers.h"
#include "os/clock.h"
#include "supervisor/escape.h"

#define SECONDS_BETWEEN_REDRAWS 2.0
#define SECONDS_BETWEEN_STATES 30.0
#define MOST_HELD (64 * JR_KIB)

static bool pass_front(struct jr_transcript *transcript, size_t length, struct jr_buffer *log)
{
    if (length == 0)
        return true;
    bool is_passed = jr_buffer_append(log, transcript->rows.data, length);
    jr_buffer_drop_front(&transcript->rows, length);
    transcript->row_start -= jr_min(transcript->row_start, length);
    return is_passed;
}

/* So that the log of a long bar shows how far it has come. */
static bool log_state_if_due(struct jr_transcript *transcript, struct jr_buffer *log)
{
    const struct jr_buffer *rows = &transcript->rows;
    double now = jr_clock();
    if (transcript->logged_at == 0)
        transcript->logged_at = now;
    if (rows->length == transcript->row_start ||
        now - transcript->logged_at < SECONDS_BETWEEN_STATES)
        return true;
    transcript->logged_at = now;
    return jr_buffer_append(log, rows->data, rows->length) && jr_buffer_append(log, "\n", 1);
}

static void move_up(struct jr_transcript *transcript, int count)
{
    struct jr_buffer *rows = &transcript->rows;
    for (; count > 0; count--) {
        transcript->is_on_logged_row = transcript->row_start == 0;
        rows->length = transcript->row_start > 0 ? transcript->row_start - 1 : 0;
        const char *newline = rows->length > 0 ? memrchr(rows->data, '\n', rows->length) : NULL;
        transcript->row_start = newline != NULL ? (size_t)(newline + 1 - rows->data) : 0;
    }
    transcript->is_overwriting = true;
    transcript->redraws_until = jr_clock() + SECONDS_BETWEEN_REDRAWS;
}

static bool add_text(struct jr_transcript *transcript, const char *text, size_t length,
                     struct jr_buffer *log)
{
    if (transcript->is_overwriting)
        transcript->rows.length = transcript->row_start;
    /* A redraw has come up as far as it will, so the rows above stay. */
    bool is_sound = !transcript->has_moved_up || pass_front(transcript, transcript->row_start, log);
    transcript->is_overwriting = transcript->has_moved_up = transcript->is_on_logged_row = false;
    return jr_buffer_append(&transcript->rows, text, length) && is_sound;
}

static bool end_row(struct jr_transcript *transcript, struct jr_buffer *log)
{
    const char *ending = transcript->ends_in_return ? "\r\n" : "\n";
    bool is_sound =
        transcript->is_on_logged_row || jr_buffer_append(&transcript->rows, ending, strlen(ending));
    transcript->row_start = transcript->rows.length;
    transcript->is_overwriting = transcript->has_moved_up = transcript->is_on_logged_row = false;
    if (transcript->redraws_until != 0)
        return is_sound;
    transcript->logged_at = 0;
    return pass_front(transcript, transcript->row_start, log) && is_sound;
}

static bool add_piece(struct jr_transcript *transcript, const char *text, struct jr_piece piece,
                      struct jr_buffer *log)
{
    switch (piece.kind) {
    case JR_PIECE_TEXT:
        return add_text(transcript, text, piece.length, log);
    case JR_PIECE_NEWLINE:
        return end_row(transcript, log);
    case JR_PIECE_RETURN:
        transcript->is_overwriting = true;
        return log_state_if_due(transcript, log);
    case JR_PIECE_UP:
        move_up(transcript, piece.rows);
        transcript->has_moved_up = true;
        return true;
    case JR_PIECE_ERASE_ROW:
    case JR_PIECE_ERASE_REST:
        if (piece.kind == JR_PIECE_ERASE_ROW || transcript->is_overwriting)
            transcript->rows.length = transcript->row_start;
        return true;
    default:
        return true;
    }
}

bool jr_transcript_add(struct jr_transcript *transcript, const char *text, size_t length,
                       struct jr_buffer *log)
{
    bool is_sound = true;
    for (const char *end = text + length; text < end;) {
        struct jr_piece piece = jr_first_piece(text, end);
        is_sound &= add_piece(transcript, text, piece, log);
        transcript->ends_in_return = *text == '\r';
        text += piece.length;
    }
    if (transcript->rows.length > MOST_HELD)
        is_sound &= pass_front(transcript, transcript->row_start, log);
    /* No bar is so long. A byte stays, so that the row is known to be unended. */
    if (transcript->rows.length > MOST_HELD)
        is_sound &= pass_front(transcript, transcript->rows.length - 1, log);
    return is_sound;
}

bool jr_transcript_settle(struct jr_transcript *transcript, struct jr_buffer *log)
{
    transcript->redraws_until = 0;
    return pass_front(transcript, transcript->row_start, log);
}

bool jr_transcript_close(struct jr_transcript *transcript, struct jr_buffer *log)
{
    bool is_sound = jr_transcript_settle(transcript, log);
    transcript->ends_in_return = false;
    if (transcript->rows.length > 0)
        is_sound &= end_row(transcript, log);
    jr_buffer_free(&transcript->rows);
    return is_sound;
}
