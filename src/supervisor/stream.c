#include "supervisor/stream.h"

#include <errno.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/numbers.h"
#include "os/clock.h"
#include "os/descriptors.h"
#include "supervisor/escape.h"

#define MARK_LENGTH (sizeof JR_SHOW_MARK - 1)
/* A longer line is passed on in pieces, between which another rank's line may come. */
#define LONGEST_LINE JR_MIB
#define TAIL_BYTES (16 * JR_KIB)
#define TRACEBACK "Traceback (most recent call last)"

/* What one read adds to the log, to be written in one call. */
static struct jr_buffer for_log;

/* The one whose bars of several rows are live. Those of two streams would fill the screen. */
static const struct jr_stream *redrawer;

static bool check_memory(struct jr_stream *stream, bool was_enough)
{
    if (!was_enough && stream->logs != NULL)
        jr_logs_note_error(stream->logs, stream->log_index, ENOMEM);
    return was_enough;
}

static bool hold(struct jr_stream *stream, struct jr_buffer *buffer, const char *text,
                 size_t length)
{
    return check_memory(stream, jr_buffer_append(buffer, text, length));
}

static void add_to_log(struct jr_stream *stream, const char *text, size_t length)
{
    if (stream->is_terminal) {
        check_memory(stream, jr_transcript_add(&stream->transcript, text, length, &for_log));
    } else {
        hold(stream, &for_log, text, length);
    }
}

static void flush_log(struct jr_stream *stream)
{
    if (stream->logs != NULL)
        jr_logs_write(stream->logs, stream->log_index, for_log.data, for_log.length);
    for_log.length = 0;
}

static void show_labelled(struct jr_stream *stream, const char *label, const char *text,
                          size_t length)
{
    if (jr_console_is_terminal(stream->channel)) {
        jr_drawing_show(&stream->drawing, stream->channel, stream, label, text, length);
    } else {
        const char *lead = jr_console_continues(stream->channel, stream) ? "" : label;
        jr_console_write(stream->channel, stream, lead, text, length);
    }
}

static void show_log_from(struct jr_stream *stream, size_t from)
{
    while (stream->shows_log && from < for_log.length) {
        const char *line = for_log.data + from;
        const char *newline = memchr(line, '\n', for_log.length - from);
        size_t length = newline != NULL ? (size_t)(newline + 1 - line) : for_log.length - from;
        show_labelled(stream, stream->is_labelled ? stream->label : "", line, length);
        from += length;
    }
}

static void begin_redraws(struct jr_stream *stream)
{
    if (redrawer == NULL && !stream->shows_log)
        redrawer = stream;
    stream->shows_log = redrawer != stream;
}

static void end_redraws(struct jr_stream *stream, size_t logged_from)
{
    show_log_from(stream, logged_from);
    if (stream->shows_log)
        stream->shown = 0;
    stream->shows_log = false;
    if (redrawer == stream)
        redrawer = NULL;
}

/* Passes on what is new of the line so far. */
static void pass_on(struct jr_stream *stream, const char *line, size_t length)
{
    size_t logged_from = for_log.length;
    add_to_log(stream, line + stream->logged, length - stream->logged);
    if (stream->transcript.redraws_until != 0)
        begin_redraws(stream);
    if (stream->shows_log) {
        show_log_from(stream, logged_from);
    } else if (stream->is_shown || stream->line_is_marked) {
        /* If another writer cut in, the line is shown again from its start. */
        size_t from = jr_console_continues(stream->channel, stream) ? stream->shown : 0;
        bool labelled = stream->is_labelled || stream->line_is_marked;
        show_labelled(stream, labelled ? stream->label : "", line + from, length - from);
    }
    stream->logged = stream->shown = length;
}

static void start_line(struct jr_stream *stream, bool marked)
{
    stream->logged = stream->shown = 0;
    stream->line_is_marked = marked;
    stream->has_prompted = false;
}

static void end_shown_line(struct jr_stream *stream)
{
    if (jr_console_continues(stream->channel, stream))
        jr_console_write(stream->channel, stream, "", "\n", 1);
}

static void force_line_end(struct jr_stream *stream)
{
    add_to_log(stream, "\n", 1);
    end_shown_line(stream);
}

/* Returns how much of `text` is done with: whole lines, and marks with what came before them. */
static size_t take_lines(struct jr_stream *stream, const char *text, size_t length,
                         size_t old_length)
{
    const char *end = text + length;
    const char *line = text;
    const char *unseen =
        text + jr_max(old_length - jr_min(old_length, MARK_LENGTH), stream->logged);
    const char *mark = memmem(unseen, (size_t)(end - unseen), JR_SHOW_MARK, MARK_LENGTH);
    for (;; unseen = line) {
        const char *newline = memchr(unseen, '\n', (size_t)((mark != NULL ? mark : end) - unseen));
        if (newline != NULL) {
            pass_on(stream, line, (size_t)(newline + 1 - line));
            start_line(stream, false);
            line = newline + 1;
        } else if (mark != NULL) {
            if (mark > line) {
                pass_on(stream, line, (size_t)(mark - line));
                force_line_end(stream);
            }
            start_line(stream, true);
            line = mark + MARK_LENGTH;
            mark = memmem(line, (size_t)(end - line), JR_SHOW_MARK, MARK_LENGTH);
        } else {
            return (size_t)(line - text);
        }
    }
}

static void forget_front(struct jr_stream *stream, size_t length)
{
    jr_buffer_drop_front(&stream->line, length);
    stream->logged -= length;
    stream->shown -= length;
}

static void keep_tail(struct jr_stream *stream, const char *text, size_t length)
{
    struct jr_buffer *tail = &stream->tail;
    size_t kept = jr_min(length, TAIL_BYTES);
    if (tail->length + kept > 2 * TAIL_BYTES)
        jr_buffer_drop_front(tail, tail->length + kept - TAIL_BYTES);
    size_t plain = tail->length - jr_min(tail->length, stream->unended_escape);
    size_t from = plain - jr_min(plain, strlen(TRACEBACK) - 1);
    if (!jr_buffer_append(tail, text + length - kept, kept))
        return;
    if (stream->is_terminal) {
        stream->unended_escape = jr_unended_escape(tail->data + plain, tail->length - plain);
        tail->length = plain + jr_strip_escapes(tail->data + plain, tail->length - plain);
    }
    if (memmem(tail->data + from, tail->length - from, TRACEBACK, strlen(TRACEBACK)) != NULL)
        stream->has_new_traceback = true;
}

long jr_stream_read(struct jr_stream *stream)
{
    static char chunk[64 * 1024];
    ssize_t received = read(stream->fd, chunk, sizeof chunk);
    if (received <= 0)
        return received < 0 && (errno == EAGAIN || errno == EINTR) ? -1 : 0;
    if (stream->channel == JR_STDERR)
        keep_tail(stream, chunk, (size_t)received);

    struct jr_buffer *line = &stream->line;
    size_t old_length = line->length;
    if (old_length == 0) {
        size_t done = take_lines(stream, chunk, (size_t)received, 0);
        hold(stream, line, chunk + done, (size_t)received - done);
    } else if (hold(stream, line, chunk, (size_t)received)) {
        jr_buffer_drop_front(line, take_lines(stream, line->data, line->length, old_length));
    }
    if (line->length > LONGEST_LINE + MARK_LENGTH) {
        /* The last bytes stay: they may be the start of a mark. */
        size_t piece = jr_max(line->length - MARK_LENGTH, stream->logged);
        pass_on(stream, line->data, piece);
        forget_front(stream, piece);
    }
    flush_log(stream);
    return received;
}

void jr_stream_read_pending(struct jr_stream *stream)
{
    /* Bounded by the largest pipe or terminal, in case a writer is still at work. */
    for (int reads = 0; reads < 64 && stream->fd >= 0 && jr_stream_read(stream) > 0; reads++)
        jr_console_pump();
}

static bool is_bar(const struct jr_stream *stream)
{
    return memchr(stream->line.data, '\r', stream->line.length) != NULL ||
           stream->drawing.hides_cursor || stream->transcript.redraws_until != 0;
}

bool jr_stream_has_live_text(const struct jr_stream *stream)
{
    return stream->is_shown && stream->line.length > stream->shown &&
           jr_console_is_terminal(stream->channel) && (stream->may_prompt || is_bar(stream));
}

/* Bars that took turns would fill the screen, so the one that has the last line keeps it. */
static bool must_give_way(const struct jr_stream *stream)
{
    return stream->transcript.redraws_until == 0 && jr_console_is_taken(stream->channel, stream) &&
           memchr(stream->line.data, '\r', stream->line.length) != NULL;
}

/* A line editor echoes by itself, so what is typed comes as output after the prompt. */
static bool is_editing_line(void)
{
    struct termios modes;
    return tcgetattr(STDIN_FILENO, &modes) == 0 && (modes.c_lflag & ECHO) == 0;
}

void jr_stream_show_live_text(struct jr_stream *stream)
{
    struct jr_buffer *line = &stream->line;
    size_t length = line->length - jr_unended_escape(line->data, line->length);
    if (length <= stream->shown)
        return;
    if (must_give_way(stream)) {
        add_to_log(stream, line->data + stream->logged, length - stream->logged);
        stream->logged = stream->shown = length;
    } else {
        pass_on(stream, line->data, length);
    }
    flush_log(stream);
    stream->has_prompted =
        (stream->may_prompt && line->data[length - 1] == ' ' && !is_bar(stream)) ||
        (stream->has_prompted && is_editing_line());
    /* Only a bar's latest state would be drawn again. */
    const char *latest = memrchr(line->data, '\r', length - 1);
    if (latest != NULL)
        forget_front(stream, (size_t)(latest - line->data));
}

void jr_stream_settle(struct jr_stream *stream)
{
    double due_at = stream->transcript.redraws_until;
    if (due_at == 0 || due_at > jr_clock())
        return;
    check_memory(stream, jr_transcript_settle(&stream->transcript, &for_log));
    end_redraws(stream, 0);
    flush_log(stream);
}

bool jr_stream_fit(const struct jr_stream *stream)
{
    struct winsize old;
    if (!stream->is_terminal || ioctl(stream->fd, TIOCGWINSZ, &old) != 0)
        return false;
    struct winsize size = jr_console_size(stream->channel);
    size_t margin = stream->is_labelled ? jr_label_width(stream->label) : 0;
    if (size.ws_col > margin)
        size.ws_col = (unsigned short)(size.ws_col - margin);
    return (size.ws_col != old.ws_col || size.ws_row != old.ws_row) &&
           ioctl(stream->fd, TIOCSWINSZ, &size) == 0;
}

static void end_terminal(struct jr_stream *stream)
{
    struct jr_buffer *line = &stream->line;
    /* What only gives the cursor back needs no line of its own. */
    if (line->length > 0 && jr_has_text(line->data, line->length))
        pass_on(stream, line->data, line->length);
    end_shown_line(stream);
    size_t logged_from = for_log.length;
    check_memory(stream, jr_transcript_close(&stream->transcript, &for_log));
    end_redraws(stream, logged_from);
}

void jr_stream_close(struct jr_stream *stream)
{
    if (stream->is_terminal) {
        end_terminal(stream);
    } else if (stream->line.length > 0) {
        pass_on(stream, stream->line.data, stream->line.length);
        force_line_end(stream);
    }
    flush_log(stream);
    jr_drawing_end(&stream->drawing, stream->channel);
    jr_buffer_free(&stream->line);
    jr_descriptor_close(stream->fd);
    stream->fd = -1;
}
