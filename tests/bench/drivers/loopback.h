/* Blocking TCP sockets on 127.0.0.1, with Nagle's algorithm off. Each call exits if it fails. */
#ifndef BENCH_LOOPBACK_H
#define BENCH_LOOPBACK_H

int loopback_connect(int port);
int loopback_listen(int port);
int loopback_accept(int listener);

#endif
