/* map's task template. The input is NUL-separated: flags, the item, -I's string, and then argv. */
#include "require.h"
#include "template/task_template.h"

#include <string.h>

static constexpr size_t MAX_FIELDS = 32;
static constexpr size_t MAX_INPUT_SIZE = 1024;

enum template_flag : uint8_t {
    FLAG_COLUMNS = 1,
    FLAG_CUSTOM_PLACEHOLDER = 2,
    FLAG_FUNCTION = 4,
    FLAG_SHELL = 8, /* argv starts with sh -c */
    FLAG_OPTIONS = 16,
};

/* Returns the script after its leading farpool_N='VALUE'; assignments, as a shell would parse them.
 */
static const char *skip_assignments(const char *script, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        require(strncmp(script, "farpool_", 8) == 0);
        script = strchr(script, '=') + 1;
        while (*script == '\'' || *script == '"') {
            const char *end = strchr(script + 1, *script);
            require(end && (*script == '\'' || strncmp(script, "\"'\"", 3) == 0));
            script = end + 1;
        }
        require(strncmp(script, "; ", 2) == 0);
        script += 2;
    }
    return script;
}

/* The code that the shell parses must not depend on the item. */
static void check_script_is_constant(struct task_template *template)
{
    const struct template_string *script = &template->argv.strings[2];
    size_t count = 0;
    for (size_t i = 0; i < script->placeholder_count; i++)
        count += script->placeholders[i].source != SOURCE_SEQUENCE;
    char *code = strdup(skip_assignments(template->task.argv[2], count));
    require(code != nullptr);
    if (task_template_expand(template, (fp_bytes){"1", 1}, 1, nullptr) == FP_OK)
        require(strcmp(code, skip_assignments(template->task.argv[2], count)) == 0);
    free(code);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0 || size > MAX_INPUT_SIZE)
        return 0;
    char *text = calloc(size, 1);
    require(text != nullptr);
    memcpy(text, data + 1, size - 1);
    const char *fields[MAX_FIELDS + 1] = {};
    size_t count = 0;
    for (size_t offset = 0; offset < size && count < MAX_FIELDS;
         offset += strlen(text + offset) + 1)
        fields[count++] = text + offset;

    if (count >= 3) {
        uint8_t flags = data[0];
        fp_bytes item = {fields[0], strlen(fields[0])};
        const char *custom = flags & FLAG_CUSTOM_PLACEHOLDER && *fields[1] ? fields[1] : nullptr;
        fields[0] = "sh";
        fields[1] = "-c";
        fp_task pattern = {.argv = flags & FLAG_SHELL ? fields : fields + 2};
        if (flags & FLAG_FUNCTION)
            pattern = (fp_task){.function = "echo", .input = {fields[2], strlen(fields[2])}};
        if (flags & FLAG_OPTIONS) {
            pattern.env = fields + 2;
            pattern.cwd = pattern.label = fields[count - 1];
        }
        struct task_template template;
        if (task_template_init(&template, &pattern, custom, flags & FLAG_COLUMNS ? ",+" : nullptr,
                               nullptr) == FP_OK &&
            task_template_expand(&template, item, 1, nullptr) == FP_OK && !template.has_columns &&
            template.argv.count > 2 && template.argv.strings[2].kind == STRING_SHELL_SCRIPT &&
            template.argv.strings[2].script_offset == 0)
            check_script_is_constant(&template);
        task_template_fini(&template);
    }
    free(text);
    return 0;
}
