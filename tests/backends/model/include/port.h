/* The part of illumos's event ports that the model implements. */
#ifndef EVLOOM_MODEL_PORT_H
#define EVLOOM_MODEL_PORT_H

#include <stdint.h>
#include <time.h>

#define PORT_SOURCE_USER 3
#define PORT_SOURCE_FD 4

typedef struct port_event {
  int portev_events;
  unsigned short portev_source;
  unsigned short portev_pad;
  uintptr_t portev_object;
  void* portev_user;
} port_event_t;

extern "C" {
int port_create(void);
int port_associate(int port, int source, uintptr_t object, int events, void* user);
int port_dissociate(int port, int source, uintptr_t object);
int port_send(int port, int events, void* user);
int port_getn(int port, port_event_t events[], unsigned room, unsigned* count,
              struct timespec* timeout);
}

#endif
