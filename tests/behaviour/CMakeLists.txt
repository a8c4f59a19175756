# The cases link no core, so the same objects serve every build of it, and libev too.
add_library(evloom_behaviour_cases OBJECT
  async_test.cpp classes_test.cpp creation_test.cpp event_test.cpp hooks_test.cpp
  idle_fork_embed_test.cpp io_test.cpp iteration_test.cpp pending_test.cpp seam.cpp signal_test.cpp
  stat_test.cpp time_test.cpp watchers.cpp)
target_link_libraries(evloom_behaviour_cases PUBLIC evloom_test_support)
target_compile_options(evloom_behaviour_cases PRIVATE ${EVLOOM_TEST_OPTIMISATION})
target_precompile_headers(evloom_behaviour_cases PRIVATE watchers.hpp <deque> <thread>)
set_source_files_properties(seam.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

function(add_behaviour_test name program backend filter)
  if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
    string(APPEND filter ":linux_*")
  endif()
  add_test(NAME ${name} COMMAND ${program} --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT EVLOOM_TEST_BACKEND=${backend} TIMEOUT 180 LABELS "${ARGN}")
endfunction()

set(backends poll select)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  list(PREPEND backends epoll)
elseif(CMAKE_SYSTEM_NAME STREQUAL "SunOS")
  list(PREPEND backends port)
else()
  list(PREPEND backends kqueue)
endif()

add_executable(behaviour)
target_link_libraries(behaviour PRIVATE evloom_behaviour_cases evloom::ev)
foreach(backend IN LISTS backends)
  add_behaviour_test(behaviour.${backend} behaviour ${backend} *-threads.*)
  add_behaviour_test(behaviour.${backend}.threads behaviour ${backend} threads.*- threads)
endforeach()

# The rest is about how glibc's dynamic linker loads the library.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR CMAKE_CROSSCOMPILING)
  return()
endif()

function(add_linking_test name source library)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${library} ${CMAKE_DL_LIBS})
  add_test(NAME behaviour.${name} COMMAND ${name} ${ARGN})
  set_tests_properties(behaviour.${name} PROPERTIES TIMEOUT 30)
endfunction()

add_linking_test(loaded_by_dlopen loaded_by_dlopen.c "" $<TARGET_FILE:ev>)
target_include_directories(loaded_by_dlopen PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_dependencies(loaded_by_dlopen ev)

add_linking_test(copy_relocation copy_relocation.c evloom::ev)
set_target_properties(copy_relocation PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(copy_relocation PRIVATE -fno-pie)
target_link_options(copy_relocation PRIVATE -no-pie)

add_linking_test(own_event_names_shared own_event_names.c evloom::ev)
target_compile_definitions(own_event_names_shared PRIVATE WITH_SHARED_LIBRARY)
add_linking_test(own_event_names_static own_event_names.c evloom::ev_static)

set(reference /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libev.so.4)
if(EXISTS ${reference} AND NOT EVLOOM_SANITIZE)
  add_executable(behaviour_reference reference_main.cpp)
  target_link_libraries(behaviour_reference PRIVATE evloom_behaviour_cases ${reference})
  foreach(backend IN LISTS backends)
    add_behaviour_test(behaviour.reference.${backend} behaviour_reference ${backend}
      *-*_unlike_libev extra)
  endforeach()
endif()
