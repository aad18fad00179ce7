/* CreateToken, UpdateToken, ListTokens and RevokeToken. */
#ifndef FARPOOL_API_TOKEN_HANDLERS_H
#define FARPOOL_API_TOKEN_HANDLERS_H

#include "api/call.h"

call_handler handle_create_token, handle_update_token, handle_list_tokens, handle_revoke_token;

#endif
