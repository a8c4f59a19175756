// Answering requests with the files under a folder.
#pragma once

#include <evloom/file_system.hpp>
#include <evloom/serving.hpp>

namespace httpd {

// Serves on this loop until `server` has drained. `patience` is for a whole request to arrive.
evloom::task<> serve(evloom::serving::server& server, evloom::file_system::directory root,
                     evloom::duration patience);

}  // namespace httpd
