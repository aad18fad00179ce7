#include "view/task_text.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

static void append_text(char text[TASK_TEXT_SIZE], const char *suffix)
{
    strncat(text, suffix, TASK_TEXT_SIZE - 1 - strlen(text));
}

const char *task_describe(const fp_task_info *task, char text[TASK_TEXT_SIZE])
{
    text[0] = '\0';
    if (*task->label) {
        append_text(text, "[");
        append_text(text, task->label);
        append_text(text, "] ");
    }
    append_text(text, task->function);
    for (size_t i = 0; task->argv[i]; i++) {
        const char *quote = *task->argv[i] == '\0' || strchr(task->argv[i], ' ') ? "'" : "";
        append_text(text, i > 0 ? " " : "");
        append_text(text, quote);
        append_text(text, task->argv[i]);
        append_text(text, quote);
    }
    if (strlen(text) == TASK_TEXT_SIZE - 1) {
        char *ellipsis = text + TASK_TEXT_SIZE - sizeof "...";
        while (ellipsis > text && (*ellipsis & 0xC0) == 0x80) /* a UTF-8 continuation byte */
            ellipsis--;
        memcpy(ellipsis, "...", sizeof "...");
    }
    return text;
}

fp_nanos get_time_until(int64_t time_us)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return time_us * FP_MICROSECOND - (now.tv_sec * FP_SECOND + now.tv_nsec);
}

const char *task_format_run_time(const fp_result *task, char text[QUANTITY_TEXT_SIZE])
{
    text[0] = '\0';
    if (task->started_us == 0)
        return text;
    if (task->state == FP_TASK_RUNNING || task->state == FP_TASK_CANCELLING)
        return duration_format_short(MAX(0, -get_time_until(task->started_us)), text);
    if (task->finished_us >= task->started_us)
        duration_format_short((task->finished_us - task->started_us) * FP_MICROSECOND, text);
    return text;
}
