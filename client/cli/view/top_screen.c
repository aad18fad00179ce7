#include "view/top_screen.h"

#include "text/escape.h"
#include "view/task_text.h"

#include <curses.h>
#include <inttypes.h>
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static constexpr size_t LINE_SIZE = 1024;
static constexpr size_t LINES_PER_POOL = 3;

#define POOL_ROW "%-20.20s %-10.10s %8s %6s %7s %6s %15s"
#define TASK_ROW "%-15s %-12.12s %-10s %7s %4s  %s"

static SCREEN *screen;

bool top_screen_open(void)
{
    setlocale(LC_CTYPE, "");
    screen = newterm(nullptr, stdout, stdin);
    if (!screen)
        return false;
    cbreak();
    noecho();
    nodelay(stdscr, true);
    curs_set(0);
    return true;
}

void top_screen_close(void)
{
    endwin();
    delscreen(screen);
}

bool top_screen_poll_quit(void)
{
    for (int key; (key = getch()) != ERR;)
        if (key == 'q' || key == 'Q')
            return true;
    return false;
}

/* Uses insstr, which truncates at the right margin; addstr would wrap. */
[[gnu::format(printf, 3, 4)]] static void draw_line(int *row, attr_t style, const char *format, ...)
{
    char line[LINE_SIZE];
    char escaped[LINE_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    if (move((*row)++, 0) == ERR)
        return;
    insstr(escape_string(line, escaped, sizeof escaped));
    chgat(-1, style, 0, nullptr);
}

/* Draws the rates with the newest on the right. */
static void draw_sparkline(int *row, const struct pool_history *history)
{
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const ascii[] = {" ", ".", ".", ":", "-", "=", "+", "*", "#"};
    const char *const *levels = strcmp(nl_langinfo(CODESET), "UTF-8") == 0 ? blocks : ascii;
    int width = COLS - (int)sizeof "  tasks/s  peak 1.00M";
    width = MAX(0, MIN(width, HISTORY_LENGTH));
    double peak = 0;
    for (int i = 0; i < width; i++)
        peak = MAX(peak, history->rates[i]);

    char bars[HISTORY_LENGTH * sizeof "█"] = "";
    char *end = bars;
    for (int i = width - 1; i >= 0; i--)
        end = stpcpy(end,
                     levels[history->rates[i] > 0 ? 1 + (int)(history->rates[i] / peak * 7) : 0]);
    char text[QUANTITY_TEXT_SIZE];
    draw_line(row, A_NORMAL, "  tasks/s %s peak %s", bars, count_format_short(peak, text));
}

static const char *format_percentiles(const struct latency_history *latency, char text[LINE_SIZE])
{
    char times[2][QUANTITY_TEXT_SIZE];
    fp_nanos median = latency_history_get_percentile(latency, 50);
    if (median == 0)
        return "-";
    snprintf(text, LINE_SIZE, "p50 <%s  p99 <%s", duration_format_short(median, times[0]),
             duration_format_short(latency_history_get_percentile(latency, 99), times[1]));
    return text;
}

static void draw_pool(int *row, const fp_pool_report *pool, const struct pool_history *history,
                      bool is_compact)
{
    char busy[2 * QUANTITY_TEXT_SIZE];
    char counts[5][QUANTITY_TEXT_SIZE];
    char outcomes[3 * QUANTITY_TEXT_SIZE];
    snprintf(busy, sizeof busy, "%" PRIu32 "/%" PRIu32, pool->active, pool->threads);
    snprintf(outcomes, sizeof outcomes, "%s/%s",
             count_format_short((double)pool->failed, counts[0]),
             count_format_short((double)pool->rejected, counts[1]));
    draw_line(row, A_BOLD, POOL_ROW, pool->name, pool->state, busy,
              count_format_short((double)pool->queued, counts[2]),
              count_format_short(history->rates[0], counts[3]),
              count_format_short((double)pool->completed, counts[4]), outcomes);
    if (is_compact || pool->completed == 0)
        return;
    char times[2][LINE_SIZE];
    draw_sparkline(row, history);
    draw_line(row, A_NORMAL, "  queue wait %-26s run %s",
              format_percentiles(&history->wait, times[0]),
              format_percentiles(&history->run, times[1]));
}

static void draw_server(int *row, const fp_server_pools *server, struct pool_history **histories,
                        bool is_compact)
{
    if (server->error.status != FP_OK) {
        draw_line(row, A_UNDERLINE, "%s  down", server->server);
        draw_line(row, A_NORMAL, "  %s", server->error.message);
        return;
    }
    draw_line(row, A_UNDERLINE, "%s", server->server);
    for (size_t i = 0; i < server->pool_count; i++) {
        const fp_pool_report *pool = &server->pools[i]->report;
        draw_pool(row, pool, pool_history_get(histories, pool), is_compact);
    }
}

static void draw_running_tasks(int *row, const fp_pool_details *pool)
{
    for (size_t i = 0; i < pool->running_count; i++) {
        const fp_task_info *task = &pool->running[i]->info;
        char time[QUANTITY_TEXT_SIZE];
        char progress[QUANTITY_TEXT_SIZE] = "";
        char text[TASK_TEXT_SIZE];
        if (task->progress > 0)
            snprintf(progress, sizeof progress, "%.0f%%", 100 * MIN(task->progress, 1));
        draw_line(row, A_NORMAL, TASK_ROW, *task->result.handle ? task->result.handle : "-",
                  pool->report.name, fp_task_state_name(task->result.state),
                  task_format_run_time(&task->result, time), progress, task_describe(task, text));
    }
}

void top_screen_draw(const fp_server_pools *servers, size_t server_count,
                     struct pool_history **histories)
{
    size_t up_count = 0;
    size_t pool_count = 0;
    for (size_t i = 0; i < server_count; i++) {
        up_count += servers[i].error.status == FP_OK;
        pool_count += servers[i].pool_count;
    }
    bool is_compact =
        pool_count > 1 && server_count + LINES_PER_POOL * pool_count > (size_t)LINES * 2 / 3;

    int row = 0;
    erase();
    draw_line(&row, A_NORMAL, "farpool top: %zu of %zu servers up. Press q to quit.", up_count,
              server_count);
    draw_line(&row, A_REVERSE, POOL_ROW, "POOL", "STATE", "BUSY/THR", "QUEUED", "TASKS/S", "DONE",
              "FAILED/REJECTED");
    for (size_t i = 0; i < server_count; i++)
        draw_server(&row, &servers[i], histories, is_compact);

    row++;
    draw_line(&row, A_REVERSE, TASK_ROW, "HANDLE", "POOL", "STATE", "TIME", "DONE", "TASK");
    for (size_t i = 0; i < server_count; i++)
        for (size_t j = 0; j < servers[i].pool_count; j++)
            draw_running_tasks(&row, servers[i].pools[j]);
    if (row > LINES && LINES > 1) {
        int hidden_count = row - LINES + 1;
        move(row = LINES - 1, 0);
        clrtoeol();
        draw_line(&row, A_REVERSE, "%d more lines; enlarge the window, or use --pool",
                  hidden_count);
    }
    refresh();
}
