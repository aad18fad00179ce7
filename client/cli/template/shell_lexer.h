/* Determines the context of each placeholder in a Bourne shell script.
 *
 * An item is never pasted into the script: it is assigned to a variable, and the placeholder
 * becomes a reference to it, quoted for the context found here. A construct that this lexer
 * misreads can therefore split or misquote an item, but the shell does not parse the item as code.
 */
#ifndef FARPOOL_CLI_SHELL_LEXER_H
#define FARPOOL_CLI_SHELL_LEXER_H

#include "template/placeholder.h"

/* Sets `quoting` and `restriction` in each of `placeholders`, whose offsets are ascending positions
 * in `script`. Lexing starts at `offset`. Fails with FP_EINVAL if one is where no reference can
 * replace it; the message is a phrase such as "inside ${...}". */
[[nodiscard]] fp_status shell_lexer_analyze(const char *script, size_t offset,
                                            struct placeholder *placeholders, size_t count,
                                            fp_error *error);

#endif
