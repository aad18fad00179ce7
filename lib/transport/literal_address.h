/* A workaround for NNG's resolution of numeric addresses.
 *
 * NNG passes AI_ADDRCONFIG to getaddrinfo even for a literal, and has no way to accept an address
 * that is already resolved. That flag ignores the loopback interface, so it rejects [::1] on a host
 * with only IPv4 elsewhere, and 127.0.0.1 and 0.0.0.0 on a host with only IPv6. */
#ifndef FARPOOL_TRANSPORT_LITERAL_ADDRESS_H
#define FARPOOL_TRANSPORT_LITERAL_ADDRESS_H

/* Whether `nng_error` is that rejection. */
bool literal_address_is_rejected(int nng_error);

/* Redirects libnng's own import of getaddrinfo to a wrapper that clears the flag for literals. No
 * other caller in the process is affected. Call it only after a rejection, and then retry. Returns
 * false if NNG is not a shared library that can be redirected. Thread-safe and idempotent. */
bool literal_address_enable_workaround(void);

#endif
