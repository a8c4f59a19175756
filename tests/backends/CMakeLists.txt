# On other systems, tests/behaviour runs on the real kernel.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR CMAKE_CROSSCOMPILING)
  return()
endif()

# add_backend_test(NAME BACKEND COMMAND...)
function(add_backend_test name backend)
  add_test(NAME ${name} COMMAND ${ARGN} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT EVLOOM_TEST_BACKEND=${backend} TIMEOUT 180 SKIP_RETURN_CODE 77)
endfunction()

# add_trace_tests(NAME LIBRARY BACKEND_BITS [LAUNCHER]): compares with libev.
function(add_trace_tests name library bits)
  set(reference /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  if(EVLOOM_SANITIZE OR NOT EXISTS ${reference}/libev.so)
    return()
  endif()
  add_test(NAME compat.${name} COMMAND ${ARGN} ${PROJECT_SOURCE_DIR}/tests/compat/check
    ${PROJECT_SOURCE_DIR}/include $<TARGET_FILE_DIR:${library}>)
  set_tests_properties(compat.${name} PROPERTIES
    ENVIRONMENT "BACKENDS=${bits};SEEDS=200" TIMEOUT 900 LABELS "extra;thorough"
    SKIP_RETURN_CODE 77)
endfunction()

# The core as it is built for systems other than Linux, with a model of each one's kernel. It is a
# libev.so.4 in a folder of its own, so that any program can run on it.
evloom_add_core(modelled_core INCLUDES model/include
  DEFINES EVLOOM_HAVE_LINUX_CALLS=0 EVLOOM_HAVE_KQUEUE=1 EVLOOM_HAVE_PORT=1
    EVLOOM_HAVE_DARWIN_QUIRKS=1)
target_compile_options(modelled_core PRIVATE ${EVLOOM_TEST_OPTIMISATION})
add_library(modelled_ev SHARED model/kernel.cpp model/kqueue.cpp model/port.cpp)
target_link_libraries(modelled_ev PRIVATE modelled_core Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(modelled_ev PUBLIC model/include)
target_compile_options(modelled_ev PRIVATE ${EVLOOM_TEST_OPTIMISATION})
set_target_properties(modelled_ev PROPERTIES
  OUTPUT_NAME ev SOVERSION 4 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/modelled)

add_library(readiness_cases OBJECT readiness_test.cpp)
target_link_libraries(readiness_cases PUBLIC evloom_test_support)
target_compile_options(readiness_cases PRIVATE ${EVLOOM_TEST_OPTIMISATION})

add_executable(on_models model_test.cpp quirks_test.cpp)
target_link_libraries(on_models PRIVATE modelled_ev readiness_cases evloom_test_support)
target_compile_options(on_models PRIVATE ${EVLOOM_TEST_OPTIMISATION})
add_backend_test(backends.kqueue_model kqueue on_models --gtest_filter=*kqueue*.*:readiness.*)
add_backend_test(backends.port_model port on_models --gtest_filter=*port*.*:readiness.*)
add_trace_tests(models modelled_ev "8 32")

add_executable(on_linux)
target_link_libraries(on_linux PRIVATE evloom::ev_static readiness_cases evloom_test_support)
foreach(backend IN ITEMS epoll poll select)
  add_backend_test(backends.${backend} ${backend} on_linux --gtest_filter=readiness.*)
endforeach()

if(EVLOOM_HAVE_LIBURING=1 IN_LIST EVLOOM_BACKEND_DEFINES)
  set(has_io_uring ON)
  target_sources(on_linux PRIVATE io_uring_test.cpp)
  target_compile_options(on_linux PRIVATE ${EVLOOM_TEST_OPTIMISATION})
  foreach(name IN ITEMS
      evloom_io_uring_setup evloom_io_uring_queue_mmap evloom_io_uring_enter epoll_wait)
    target_link_options(on_linux PRIVATE LINKER:--wrap=${name})
  endforeach()
  add_backend_test(backends.io_uring io_uring on_linux)
  add_trace_tests(io_uring ev 128 needs_ring)
endif()

if(EVLOOM_TESTS AND NOT behaviour IN_LIST EVLOOM_TESTS)
  return()
endif()

add_executable(behaviour_on_models)
target_link_libraries(behaviour_on_models PRIVATE modelled_ev evloom_behaviour_cases)
foreach(backend IN ITEMS kqueue port)
  add_backend_test(behaviour.${backend}_model ${backend} behaviour_on_models
    --gtest_filter=-linux_*)
endforeach()

if(has_io_uring)
  add_backend_test(behaviour.io_uring io_uring behaviour --gtest_filter=-threads.*)
  add_backend_test(behaviour.io_uring.threads io_uring behaviour --gtest_filter=threads.*)
  set_tests_properties(behaviour.io_uring.threads PROPERTIES LABELS threads)
endif()
