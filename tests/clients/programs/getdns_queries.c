#include <ev.h>
#include <getdns/getdns_ext_libev.h>
#include <getdns/getdns_extra.h>
#include <stdio.h>
#include <stdlib.h>

static void done(getdns_context* c, getdns_callback_type_t how, getdns_dict* reply, void* name,
                 getdns_transaction_t id) {
  (void)c, (void)id;
  getdns_bindata* a;
  if (how == GETDNS_CALLBACK_COMPLETE &&
      !getdns_dict_get_bindata(reply, "/just_address_answers/0/address_data", &a))
    printf("%s %d.%d.%d.%d\n", (char*)name, a->data[0], a->data[1], a->data[2], a->data[3]);
  else
    printf("%s %s\n", (char*)name, how == GETDNS_CALLBACK_TIMEOUT ? "timeout" : "error");
  getdns_dict_destroy(reply);
}

/* main UPSTREAMS udp|tcp NAME... */
int main(int argc, char** argv) {
  struct ev_loop* loop = ev_loop_new(0);
  getdns_transport_list_t transport = *argv[2] == 'u' ? GETDNS_TRANSPORT_UDP : GETDNS_TRANSPORT_TCP;
  getdns_context* c;
  getdns_list* upstreams;
  if (getdns_context_create(&c, 0) || getdns_str2list(argv[1], &upstreams) ||
      getdns_context_set_resolution_type(c, GETDNS_RESOLUTION_STUB) ||
      getdns_context_set_upstream_recursive_servers(c, upstreams) ||
      getdns_context_set_dns_transport_list(c, 1, &transport) ||
      getdns_context_set_timeout(c, 1500) || getdns_extension_set_libev_loop(c, loop))
    return 1;
  for (int i = 3; i < argc; i++)
    if (getdns_general(c, argv[i], GETDNS_RRTYPE_A, NULL, argv[i], NULL, done)) return 1;
  ev_run(loop, 0); /* returns once no watcher is left */
  getdns_context_destroy(c);
  ev_loop_destroy(loop);
}
