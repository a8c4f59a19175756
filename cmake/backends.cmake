# Finds the kernel interfaces beyond epoll, poll and select.

include(CheckSymbolExists)

option(EVLOOM_IO_URING "Build the io_uring backend if liburing's static archive is found" ON)
option(EVLOOM_LIBKQUEUE "Build the kqueue backend on libkqueue, which libev then needs" OFF)

# The library needs only libc, so it takes in the parts of liburing that it calls. They are renamed
# or made local, so that a program can link both libev.a and a liburing of its own.
function(evloom_absorb_liburing archive)
  set(object ${PROJECT_BINARY_DIR}/liburing_parts.o)
  foreach(name IN ITEMS io_uring_setup io_uring_enter io_uring_queue_mmap io_uring_queue_exit)
    list(APPEND wanted -Wl,-u,${name})
    # GNU's objcopy matches the new name, and LLVM's the old.
    list(APPEND renames --redefine-sym ${name}=evloom_${name}
      --keep-global-symbol ${name} --keep-global-symbol evloom_${name})
    list(APPEND EVLOOM_BACKEND_DEFINES ${name}=evloom_${name})
  endforeach()
  execute_process(COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,--build-id=none ${wanted} ${archive}
    -o ${object}.new COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${CMAKE_OBJCOPY} ${renames} ${object}.new COMMAND_ERROR_IS_FATAL ANY)
  file(COPY_FILE ${object}.new ${object} ONLY_IF_DIFFERENT)
  if(MESON_PS_LOADED)
    # Meson takes an object file as a source only if a command makes it.
    add_custom_command(OUTPUT ${object} COMMAND ${CMAKE_COMMAND} -E copy ${object}.new ${object})
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${archive})
  set(EVLOOM_BACKEND_DEFINES ${EVLOOM_BACKEND_DEFINES} EVLOOM_HAVE_LIBURING=1 PARENT_SCOPE)
  set(EVLOOM_BACKEND_OBJECTS ${EVLOOM_BACKEND_OBJECTS} ${object} PARENT_SCOPE)
endfunction()

if(EVLOOM_IO_URING AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  find_library(EVLOOM_LIBURING_ARCHIVE liburing.a)
  check_symbol_exists(IORING_SETUP_DEFER_TASKRUN liburing.h EVLOOM_LIBURING_IS_RECENT)
  if(EVLOOM_LIBURING_ARCHIVE AND EVLOOM_LIBURING_IS_RECENT)
    evloom_absorb_liburing(${EVLOOM_LIBURING_ARCHIVE})
  else()
    message(STATUS "No io_uring backend: it needs liburing.a and liburing.h, 2.3 or later")
  endif()
endif()

# Otherwise select refuses descriptors above 1023. It must precede every system header.
if(APPLE)
  list(APPEND EVLOOM_BACKEND_DEFINES _DARWIN_UNLIMITED_SELECT=1)
endif()

if(EVLOOM_LIBKQUEUE)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(LIBKQUEUE REQUIRED libkqueue)
  list(APPEND EVLOOM_BACKEND_DEFINES EVLOOM_HAVE_KQUEUE=1 EVLOOM_HAVE_LIBKQUEUE=1)
  list(APPEND EVLOOM_BACKEND_INCLUDES ${LIBKQUEUE_INCLUDE_DIRS})
  list(APPEND EVLOOM_BACKEND_LIBRARIES ${LIBKQUEUE_LINK_LIBRARIES})
elseif(APPLE OR CMAKE_SYSTEM_NAME MATCHES "BSD$|^DragonFly$")
  list(APPEND EVLOOM_BACKEND_DEFINES EVLOOM_HAVE_KQUEUE=1)
elseif(CMAKE_SYSTEM_NAME STREQUAL "SunOS")
  list(APPEND EVLOOM_BACKEND_DEFINES EVLOOM_HAVE_PORT=1)
endif()
