add_library(fault_kit OBJECT kit/case.c kit/probe.c kit/resources.c kit/running.c kit/specimen.c)
target_include_directories(fault_kit PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(fault_kit PUBLIC _GNU_SOURCE)
if(EVLOOM_SANITIZE)
  target_compile_definitions(fault_kit PUBLIC FAULTS_SANITIZED)
endif()
target_compile_options(fault_kit PUBLIC ${EVLOOM_TEST_OPTIMISATION} -Wno-unused-parameter)
target_link_libraries(fault_kit PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)

evloom_gtest(fault_runner runner.cpp)
target_link_libraries(fault_runner PRIVATE evloom_test_support evloom::ev)

# Runs the cases of PROGRAM that match FILTER, JOBS at a time, once on each of BACKENDS.
function(evloom_fault_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROGRAM;FILTER;JOBS;LABELS" BACKENDS)
  foreach(backend IN LISTS arg_BACKENDS)
    set(environment EVLOOM_FAULT_PROGRAM=$<TARGET_FILE:${arg_PROGRAM}>
      EVLOOM_FAULT_JOBS=${arg_JOBS} EVLOOM_TEST_BACKEND=${backend})
    add_test(NAME ${name}.${backend}
      COMMAND fault_runner --gtest_brief=1 --gtest_filter=program.*:${arg_FILTER})
    set_tests_properties(${name}.${backend} PROPERTIES
      TIMEOUT 300 SKIP_RETURN_CODE 77 LABELS "${arg_LABELS}" ENVIRONMENT "${environment}")
  endforeach()
endfunction()

file(GLOB cases CONFIGURE_DEPENDS *.c reported/*.c)
add_executable(fault_cases ${cases})
target_link_libraries(fault_cases PRIVATE fault_kit evloom::ev)

evloom_fault_test(faults PROGRAM fault_cases FILTER *-timed.*:growth.*:threads.* JOBS 8
  BACKENDS epoll poll select io_uring)
evloom_fault_test(faults.threads PROGRAM fault_cases FILTER threads.* JOBS 2 LABELS threads
  BACKENDS epoll poll select)
# liburing maps its rings behind ThreadSanitizer's back, so a reused address looks like a race.
evloom_fault_test(faults.threads PROGRAM fault_cases FILTER threads.* JOBS 2 BACKENDS io_uring)
evloom_fault_test(faults.timed PROGRAM fault_cases FILTER timed.*:growth.* JOBS 1 LABELS extra
  BACKENDS epoll poll)
set_tests_properties(faults.timed.epoll faults.timed.poll PROPERTIES RUN_SERIAL ON)

if(NOT TARGET modelled_ev OR EVLOOM_SANITIZE)
  return()
endif()

set(beyond_the_models
  # These need inotify, signalfd, or the notice of a raw clone.
  mounts.* paths.changes_that_keep_the_size paths.a_folder_gains_and_loses_an_entry
  paths.stopping_one_leaves_those_that_share_its_files
  paths.changed_while_the_loop_was_between_queues own_descriptors.a_child_steals_no_event
  signals.signalfd_is_described
  signals.signalfd_leaves_an_earlier_block_in_place own_descriptors.a_fork_that_bypasses_libc
  # These deny a call that the models themselves rest on.
  descriptors.refused_by_the_kernel sandboxes.no_ppoll sandboxes.the_wait_itself_fails
  # The models do not see closefrom, and their descriptors share an inode with eventfds.
  own_descriptors.lost_* own_descriptors.a_forked_daemon_closes_everything
  misuse.a_watcher_on_a_number_that_was_the_loops)

foreach(backend IN ITEMS kqueue port)
  string(JOIN : left_out timed.* growth.* ${beyond_the_models})
  evloom_fault_test(faults.model PROGRAM fault_cases FILTER *-${left_out} JOBS 4 LABELS extra
    BACKENDS ${backend})
  set_property(TEST faults.model.${backend} APPEND PROPERTY
    ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:modelled_ev>)
endforeach()
