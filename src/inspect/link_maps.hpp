// The loader's list of objects, in the order in which it searches them for symbols. Reading it
// takes no call, and no lock: use it only under the loader's own, or for the objects loaded at
// exec.
#pragma once

#include <link.h>

namespace evloom::inspect {

// This library's entry; null if dlmopen has loaded it into a namespace of its own.
inline const link_map* own_link_map() {
  const link_map* object = _r_debug.r_map;
  while (object && object->l_ld != _DYNAMIC) object = object->l_next;
  return object;
}

// Ask first from a constructor.
inline bool is_in_first_namespace() {
  static constinit int answer = -1;
  if (answer < 0) answer = own_link_map() != nullptr;
  return answer != 0;
}

}  // namespace evloom::inspect
