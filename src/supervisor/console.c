#include "supervisor/console.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "os/clock.h"
#include "os/descriptors.h"
#include "supervisor/guard.h"

/* At a full queue the ranks pause. A reader that can't take half of it in that pause is too slow.
 */
#define QUEUE_BYTES (4 * JR_MIB)
#define PAUSE_SECONDS 1.0
#define STALLED_SECONDS 10.0
#define SECONDS_TO_KEEP_LINE 1.0

struct sink {
    int fd;
    bool may_block; /* a pipe or socket that we could not open for ourselves */
    bool is_terminal;
    bool is_closed;
    bool is_skipping;
    struct jr_buffer queue;
    size_t sent;           /* bytes at the queue's front that are written */
    const void *open_line; /* who wrote the unended line at the queue's end */
    const void *last_writer;
    bool is_on_drawn_row; /* its newline has led to a row that it had left upwards */
    int rows_below;       /* the cursor, of that writer's */
    double drawn_at;      /* when a terminal's line was last left unended */
    double paused_until;
    double last_progress;
    size_t skipped_lines;
    struct jr_buffer footer;
    size_t footer_lines; /* that are drawn */
};

static struct sink sinks[JR_CHANNELS];
static struct sink *sink_of[JR_CHANNELS];

/* O_NONBLOCK on the inherited descriptor would reach the shell and all others who share it. */
static void open_sink(struct sink *sink, int fd, const struct stat *info)
{
    *sink = (struct sink){.fd = fd, .is_terminal = isatty(fd) == 1};
    if (S_ISFIFO(info->st_mode) || S_ISSOCK(info->st_mode) || sink->is_terminal) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        int own = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        sink->may_block = own < 0;
        sink->fd = own < 0 ? fd : jr_descriptor_keep_private(own);
    }
}

void jr_console_open(void)
{
    if (sink_of[JR_STDOUT] != NULL)
        return;
    signal(SIGPIPE, SIG_IGN);
    struct stat out = {0};
    struct stat error = {0};
    fstat(STDOUT_FILENO, &out);
    fstat(STDERR_FILENO, &error);
    open_sink(&sinks[JR_STDOUT], STDOUT_FILENO, &out);
    sink_of[JR_STDOUT] = sink_of[JR_STDERR] = &sinks[JR_STDOUT];
    /* Where both lead to one place, one queue keeps the lines whole. */
    if (out.st_dev != error.st_dev || out.st_ino != error.st_ino) {
        open_sink(&sinks[JR_STDERR], STDERR_FILENO, &error);
        sink_of[JR_STDERR] = &sinks[JR_STDERR];
    }
}

bool jr_console_is_terminal(enum jr_channel channel)
{
    return sink_of[channel]->is_terminal;
}

bool jr_console_continues(enum jr_channel channel, const void *writer)
{
    return sink_of[channel]->open_line == writer;
}

bool jr_console_wrote_last(enum jr_channel channel, const void *writer)
{
    return sink_of[channel]->last_writer == writer;
}

bool jr_console_is_taken(enum jr_channel channel, const void *writer)
{
    const struct sink *sink = sink_of[channel];
    return sink->open_line != NULL && sink->open_line != writer &&
           jr_clock() - sink->drawn_at < SECONDS_TO_KEEP_LINE;
}

struct winsize jr_console_size(enum jr_channel channel)
{
    struct winsize size = {0};
    ioctl(sink_of[channel]->fd, TIOCGWINSZ, &size);
    return size;
}

void jr_console_control(enum jr_channel channel, const char *sequence, size_t length)
{
    if (!sink_of[channel]->is_closed)
        jr_buffer_append(&sink_of[channel]->queue, sequence, length);
}

static size_t backlog(const struct sink *sink)
{
    return sink->queue.length - sink->sent;
}

static size_t count_lines(const char *text, size_t length)
{
    size_t lines = 0;
    for (size_t i = 0; i < length; i++)
        lines += text[i] == '\n';
    return lines;
}

static void go_to_fresh_row(struct sink *sink)
{
    if (sink->open_line != NULL || sink->is_on_drawn_row)
        jr_buffer_append(&sink->queue, "\n", 1);
    for (; sink->rows_below > 0; sink->rows_below--)
        jr_buffer_append(&sink->queue, "\n", 1);
}

static void erase_footer(struct sink *sink)
{
    if (sink->footer_lines == 0)
        return;
    char codes[32];
    int length = snprintf(codes, sizeof codes, "\r\033[%zuA\033[J", sink->footer_lines);
    jr_buffer_append(&sink->queue, codes, (size_t)length);
    sink->footer_lines = 0;
}

/* Only for a reader that has caught up. Its lines don't wrap, so that they can be counted. */
static void draw_footer(struct sink *sink)
{
    bool is_due = sink->footer.length > 0 && sink->footer_lines == 0;
    if (!is_due || sink->is_closed || sink->open_line != NULL || sink->is_on_drawn_row ||
        sink->rows_below > 0 || backlog(sink) > PIPE_BUF)
        return;
    jr_buffer_append(&sink->queue, "\033[?7l", strlen("\033[?7l"));
    jr_buffer_append(&sink->queue, sink->footer.data, sink->footer.length);
    jr_buffer_append(&sink->queue, "\033[?7h", strlen("\033[?7h"));
    sink->footer_lines = count_lines(sink->footer.data, sink->footer.length);
}

void jr_console_set_footer(const char *lines)
{
    struct sink *sink = sink_of[JR_STDERR];
    sink->footer.length = 0;
    if (lines == NULL) {
        sink->footer_lines = 0;
        return;
    }
    erase_footer(sink);
    struct winsize size = {0};
    ioctl(sink->fd, TIOCGWINSZ, &size);
    const char *end = lines;
    for (int row = 1; row < (size.ws_row > 0 ? size.ws_row : 24) && strchr(end, '\n'); row++)
        end = strchr(end, '\n') + 1;
    jr_buffer_append(&sink->footer, lines, (size_t)(end - lines));
}

static void enqueue(struct sink *sink, const void *writer, const char *label, const char *text,
                    size_t length)
{
    if (sink->is_closed || length == 0)
        return;
    if (backlog(sink) == 0)
        sink->last_progress = jr_clock();
    erase_footer(sink);
    if (sink->last_writer != writer)
        go_to_fresh_row(sink);
    sink->is_on_drawn_row = sink->rows_below > 0 && text[length - 1] == '\n';
    sink->rows_below -= sink->is_on_drawn_row;
    jr_buffer_append(&sink->queue, label, strlen(label));
    jr_buffer_append(&sink->queue, text, length);
    sink->open_line = text[length - 1] == '\n' ? NULL : writer;
    sink->last_writer = writer;
    if (sink->is_terminal && sink->open_line != NULL)
        sink->drawn_at = jr_clock();
}

void jr_console_write(enum jr_channel channel, const void *writer, const char *label,
                      const char *text, size_t length)
{
    struct sink *sink = sink_of[channel];
    if (sink->is_skipping) {
        sink->skipped_lines += count_lines(text, length);
        return;
    }
    enqueue(sink, writer, label, text, length);
    if (backlog(sink) > QUEUE_BYTES && sink->paused_until == 0)
        sink->paused_until = jr_clock() + PAUSE_SECONDS;
}

void jr_console_move_up(enum jr_channel channel, const void *writer, int rows)
{
    struct sink *sink = sink_of[channel];
    if (rows == 0 || sink->is_skipping)
        return;
    char sequence[16];
    int length = snprintf(sequence, sizeof sequence, "\x1b[%dA", rows);
    enqueue(sink, writer, "", sequence, (size_t)length);
    sink->rows_below += rows;
}

void jr_console_say(enum jr_channel channel, const char *text, size_t length)
{
    enqueue(sink_of[channel], sinks, "", text, length);
}

static void stop_skipping(struct sink *sink)
{
    if (sink->skipped_lines > 0) {
        char notice[160];
        int length = snprintf(notice, sizeof notice,
                              "jobrun: the output was read too slowly, so %zu lines were left out; "
                              "the ranks' logs have them all\n",
                              sink->skipped_lines);
        jr_console_say(JR_STDERR, notice, (size_t)length);
    }
    sink->is_skipping = false;
    sink->skipped_lines = 0;
}

static ssize_t write_some(const struct sink *sink)
{
    size_t length = backlog(sink);
    if (sink->may_block) {
        if (poll(&(struct pollfd){.fd = sink->fd, .events = POLLOUT}, 1, 0) != 1)
            return 0;
        length = jr_min(length, PIPE_BUF);
    }
    ssize_t written = write(sink->fd, sink->queue.data + sink->sent, length);
    return written < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : written;
}

static void pump(struct sink *sink)
{
    draw_footer(sink);
    for (ssize_t written; backlog(sink) > 0 && (written = write_some(sink)) != 0;) {
        sink->is_closed = written < 0;
        sink->sent += written < 0 ? backlog(sink) : (size_t)written;
        sink->last_progress = jr_clock();
    }
    if (sink->sent >= backlog(sink)) {
        jr_buffer_drop_front(&sink->queue, sink->sent);
        sink->sent = 0;
    }
    if (backlog(sink) <= QUEUE_BYTES / 2)
        sink->paused_until = 0;
    if (sink->paused_until != 0 && jr_clock() >= sink->paused_until) {
        sink->paused_until = 0;
        sink->is_skipping = true;
    }
    if (sink->is_skipping && backlog(sink) == 0)
        stop_skipping(sink);
}

void jr_console_pump(void)
{
    for (int i = 0; i < JR_CHANNELS; i++)
        pump(&sinks[i]);
}

void jr_console_watch(struct pollfd *entries)
{
    for (int i = 0; i < JR_CHANNELS; i++) {
        entries[i] =
            (struct pollfd){.fd = backlog(&sinks[i]) > 0 ? sinks[i].fd : -1, .events = POLLOUT};
    }
}

double jr_console_paused_until(void)
{
    double out = sinks[JR_STDOUT].paused_until;
    return out != 0 ? out : sinks[JR_STDERR].paused_until;
}

static void give_up_on(struct sink *sink)
{
    sink->skipped_lines += count_lines(sink->queue.data + sink->sent, backlog(sink));
    sink->sent = sink->queue.length;
    sink->is_closed = true;
    stop_skipping(sink);
}

int jr_console_drain(double seconds)
{
    int stop_signal = 0;
    for (double deadline = jr_clock() + seconds;;) {
        for (int i = 0; i < JR_CHANNELS; i++) {
            struct sink *sink = &sinks[i];
            pump(sink);
            double now = jr_clock();
            if (backlog(sink) > 0 &&
                (now >= deadline || now - sink->last_progress > STALLED_SECONDS))
                give_up_on(sink);
        }
        if (backlog(&sinks[JR_STDOUT]) + backlog(&sinks[JR_STDERR]) == 0)
            return stop_signal;
        struct pollfd entries[JR_CHANNELS];
        jr_console_watch(entries);
        poll(entries, JR_CHANNELS, 50);
        stop_signal = stop_signal != 0 ? stop_signal : jr_guard_pending_stop();
        deadline = stop_signal != 0 ? 0 : deadline;
    }
}
