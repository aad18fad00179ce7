#include "template/task_template.h"

#include "io/diagnostics.h"
#include "text/escape.h"

#include <stdlib.h>
#include <string.h>

static const struct placeholder_syntax default_syntax = {};

static size_t count_strings(const char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static bool has_placeholder(const struct template_field *field)
{
    for (size_t i = 0; i < field->count; i++)
        if (field->strings[i].placeholder_count > 0)
            return true;
    return false;
}

static void free_field(struct template_field *field)
{
    for (size_t i = 0; i < field->count; i++)
        template_string_fini(&field->strings[i]);
    free(field->strings);
    buffer_fini(&field->text);
    buffer_fini(&field->pointers);
    *field = (struct template_field){};
}

/* Allocates one spare string, for the implicit {}. `scripts` is nullptr except for argv. */
static void init_field(struct template_field *field, const char *const *texts, size_t count,
                       const struct placeholder_syntax *syntax, const struct inline_script *scripts)
{
    field->strings = check_allocation(calloc(count + 1, sizeof *field->strings));
    field->count = count;
    for (size_t i = 0; i < count; i++)
        template_string_init(&field->strings[i], texts[i], syntax, scripts ? &scripts[i] : nullptr);
}

static void init_option_field(struct template_field *field, const char *const *texts, size_t count,
                              const struct placeholder_syntax *syntax)
{
    init_field(field, texts, count, syntax, nullptr);
    if (!has_placeholder(field))
        free_field(field);
}

static fp_status init_argv(struct task_template *template, const struct placeholder_syntax *syntax,
                           fp_error *error)
{
    /* The implicit {} is classified too: in `sh -c` or `ssh HOST gzip` it is code. */
    size_t count = count_strings(template->task.argv);
    const char **words = (const char **)check_allocation(calloc(count + 1, sizeof *words));
    memcpy((void *)words, (const void *)template->task.argv, count * sizeof *words);
    words[count] = "{}";
    struct inline_script *scripts = check_allocation(calloc(count + 1, sizeof *scripts));
    inline_script_classify(words, count + 1, scripts);

    struct template_field *argv = &template->argv;
    init_field(argv, words, count, syntax, scripts);
    if (!has_placeholder(argv) && !has_placeholder(&template->env) &&
        !has_placeholder(&template->cwd))
        template_string_init(&argv->strings[argv->count++], words[count], &default_syntax,
                             &scripts[count]);

    fp_status status = FP_OK;
    for (size_t i = 1; status == FP_OK && i < argv->count; i++) {
        bool is_whole_script = scripts[i].language != LANGUAGE_UNKNOWN_SHELL ||
                               (scripts[i - 1].language == LANGUAGE_NONE && i + 1 == argv->count);
        status = template_string_protect(&argv->strings[i], &scripts[i], is_whole_script, error);
    }
    free(scripts);
    free((void *)words);
    return status;
}

/* Leaves the field empty if the input is the item itself, so that expansion copies nothing. */
static void init_input(struct task_template *template, const struct placeholder_syntax *syntax)
{
    fp_bytes input = template->task.input;
    if (input.len == 0 && !template->has_columns)
        return;
    const char *text = input.len > 0 ? input.data : "";
    struct template_field *field = &template->input;
    init_field(field, &text, 1, syntax, nullptr);
    if (!has_placeholder(field))
        template_string_init(&field->strings[field->count++], "{}", &default_syntax, nullptr);
}

fp_status task_template_init(struct task_template *template, const fp_task *pattern,
                             const char *custom_placeholder, const char *column_separator,
                             fp_error *error)
{
    *template = (struct task_template){.task = *pattern};
    if (column_separator) {
        fp_status status = column_splitter_init(&template->splitter, column_separator, error);
        if (status != FP_OK)
            return status;
        template->has_columns = true;
    }
    struct placeholder_syntax syntax = {custom_placeholder, template->has_columns};
    init_option_field(&template->env, pattern->env, count_strings(pattern->env), &syntax);
    init_option_field(&template->cwd, &pattern->cwd, pattern->cwd != nullptr, &syntax);
    init_option_field(&template->label, &pattern->label, pattern->label != nullptr, &syntax);
    if (pattern->argv)
        return init_argv(template, &syntax, error);
    init_input(template, &syntax);
    template->is_passthrough =
        template->input.count + template->env.count + template->cwd.count + template->label.count ==
        0;
    return FP_OK;
}

/* Sets `*list` to the expanded strings, unless the field is unused. */
static fp_status expand_field(struct template_field *field, const struct item_values *values,
                              const char *const **list, fp_error *error)
{
    if (field->count == 0)
        return FP_OK;
    field->text.len = field->pointers.len = 0;
    for (size_t i = 0; i < field->count; i++) {
        fp_status status = template_string_expand(&field->strings[i], values, &field->text, error);
        if (status != FP_OK)
            return status;
    }
    const char *end = (const char *)field->text.data + field->text.len;
    for (const char *string = (const char *)field->text.data; string < end;
         string += strlen(string) + 1)
        check_memory(buffer_append(&field->pointers, (const void *)&string, sizeof string));
    check_memory(buffer_append(&field->pointers, (const void *)&(const char *){}, sizeof end));
    *list = (const char *const *)field->pointers.data;
    return FP_OK;
}

/* Concatenates the field's strings. Sets `*text`, unless the field is unused. */
static fp_status expand_text_field(struct template_field *field, const struct item_values *values,
                                   const char **text, fp_error *error)
{
    field->text.len = 0;
    for (size_t i = 0; i < field->count; i++) {
        fp_status status = template_string_expand(&field->strings[i], values, &field->text, error);
        if (status != FP_OK)
            return status;
        field->text.len--; /* the NUL */
        *text = (const char *)field->text.data;
    }
    return FP_OK;
}

static fp_status expand_fields(struct task_template *template, fp_bytes item,
                               uint64_t sequence_number, fp_error *error)
{
    fp_task *task = &template->task;
    if (item.len == 0)
        item.data = ""; /* it may be nullptr */
    struct item_values values = {&item, 1, sequence_number};
    if (template->has_columns)
        values.columns = column_splitter_split(&template->splitter, item, &values.column_count);

    const char *input = nullptr;
    if (expand_field(&template->argv, &values, &task->argv, error) != FP_OK ||
        expand_field(&template->env, &values, &task->env, error) != FP_OK ||
        expand_text_field(&template->input, &values, &input, error) != FP_OK ||
        expand_text_field(&template->cwd, &values, &task->cwd, error) != FP_OK ||
        expand_text_field(&template->label, &values, &task->label, error) != FP_OK)
        return FP_EINVAL;
    if (template->label.count > 0)
        task->label =
            escape_string(task->label, template->escaped_label, sizeof template->escaped_label);
    if (!task->argv)
        task->input = input ? (fp_bytes){input, template->input.text.len} : item;
    if (template->cwd.count > 0 && *task->cwd == '\0')
        return fp_error_set(error, FP_EINVAL, "not run, because --cwd expands to an empty string");
    if (task->argv && *task->argv[0] == '\0')
        return fp_error_set(error, FP_EINVAL,
                            "not run, because COMMAND expands to an empty string");
    return FP_OK;
}

fp_status task_template_expand(struct task_template *template, fp_bytes item,
                               uint64_t sequence_number, fp_error *error)
{
    if (!template->is_passthrough)
        return expand_fields(template, item, sequence_number, error);
    template->task.input = item;
    return FP_OK;
}

void task_template_fini(struct task_template *template)
{
    free_field(&template->argv);
    free_field(&template->input);
    free_field(&template->env);
    free_field(&template->cwd);
    free_field(&template->label);
    if (template->has_columns)
        column_splitter_fini(&template->splitter);
}
