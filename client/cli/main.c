/* farpool: parses the command line, connects, and runs the selected command. */
#include "args/arguments.h"
#include "args/help.h"
#include "commands/command_table.h"
#include "io/diagnostics.h"
#include "io/events.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Opens /dev/null on each closed standard descriptor, so that no socket is assigned its number. */
static void reserve_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            return;
}

static int run_command(struct arguments *arguments)
{
    if (HAS_OPTION(arguments, VERSION)) {
        puts("farpool " FARPOOL_VERSION);
        return 0;
    }
    if (HAS_OPTION(arguments, HELP)) {
        if (arguments->command)
            help_print_command(arguments->command);
        else if (arguments->group)
            help_print_group(command_table, arguments->group);
        else
            help_print_overview(stdout, command_table);
        return 0;
    }

    fp_client *client;
    fp_error error;
    if (fp_client_open(&arguments->options.client, &client, &error) != FP_OK)
        return report_error("%s", error.message);
    int exit_code = arguments->command->run(client, arguments);
    fp_client_free(client);
    return exit_code;
}

int main(int argc, char **argv)
{
    reserve_standard_descriptors();
    struct arguments arguments;
    int exit_code = arguments_parse(&arguments, command_table, argc, argv);
    if (exit_code == 0)
        exit_code = run_command(&arguments);
    arguments_fini(&arguments);

    if (fflush(stdout) != 0 || ferror(stdout))
        exit_code = report_error("cannot write to stdout: %s", strerror(errno));
    events_raise_caught_signal();
    return exit_code;
}
