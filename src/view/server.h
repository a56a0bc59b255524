/* Serves a view on loopback. Every address starts with a secret token. */
#ifndef VIEW_SERVER_H
#define VIEW_SERVER_H

#include "view/view.h"

struct view_server;

/* Port 0 takes any that is free. */
struct trail_error *view_server_create(uint16_t port, struct view_server **out);

/* Only before it has run. Accepts NULL. */
void view_server_destroy(struct view_server *server);

const char *view_server_address(const struct view_server *server);

/* An address that leads to that one, once. Other users can read a browser's command line. */
const char *view_server_ticket(const struct view_server *server);

/* Returns when a signal has set `*stop`, or on failure. Threads may then still be using the view
 * and its trail, so the process must end without releasing those. */
struct trail_error *view_server_run(struct view_server *server, struct view *view,
				    const volatile int *stop);

#endif
