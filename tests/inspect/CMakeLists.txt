evloom_gtest(evx_test evx_test.cpp evx_costs_test.cpp)
target_link_libraries(evx_test PRIVATE evloom_test_support evloom::ev)
add_test(NAME inspect.evx COMMAND evx_test)
set_tests_properties(inspect.evx PROPERTIES TIMEOUT 60)

find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
if(NOT TARGET evloom_cli OR NOT Python3_FOUND)
  message(STATUS "Skipping the tests of the evloom command: they need it and Python 3.10")
  return()
endif()

# The programs get no path to our library: finding it is the command's job.
function(inspected_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN} Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE -g -O1 -Wno-unused-parameter)
  target_link_options(${name} PRIVATE LINKER:--build-id)
  set_target_properties(${name} PROPERTIES SKIP_BUILD_RPATH ON)
endfunction()

inspected_program(planted planted.c evloom::ev)
inspected_program(planted_with_own_libev planted.c evloom::ev_static)
inspected_program(own_observer own_observer.cpp evloom::ev)
inspected_program(plain plain.c)
# test_loader.py builds this in many ways. This one gets the compiler's warnings, and the linter's.
inspected_program(loaded loaded.c evloom::ev)
target_compile_definitions(loaded PRIVATE MAIN USES_LOOP)

inspected_program(blocking blocking.c evloom::ev)
inspected_program(clocks clocks.cpp evloom::ev)
target_compile_options(clocks PRIVATE -O0 -g0)

inspected_program(planted_rpath planted.c evloom::ev)
set(decoy ${CMAKE_CURRENT_BINARY_DIR}/decoy)
target_link_options(planted_rpath PRIVATE LINKER:--disable-new-dtags,-rpath,${decoy})
add_custom_command(TARGET planted_rpath POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E make_directory ${decoy}
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:evloom::ev> ${decoy}/libev.so.4
  VERBATIM)

if(NOT EVLOOM_SANITIZE)
  inspected_program(plain_static plain.c)
  target_compile_definitions(plain_static PRIVATE STATIC_EXECUTABLE)
  target_link_options(plain_static PRIVATE -static)
endif()

set(places
  EVLOOM=$<TARGET_FILE:evloom_cli> LIBRARY=$<TARGET_FILE:evloom::ev>
  PROGRAMS=$<TARGET_FILE_DIR:planted> SANITIZED=${EVLOOM_SANITIZE} CC=${CMAKE_C_COMPILER})
if(TARGET evloom::evloom)
  # The tests that use these build them. This is for the linter.
  add_library(inspected_coroutines OBJECT EXCLUDE_FROM_ALL blocking_task.cpp clocks_task.cpp)
  target_link_libraries(inspected_coroutines PRIVATE evloom::evloom)
  list(APPEND places CXX=${CMAKE_CXX_COMPILER} CXX_LIBRARY=$<TARGET_FILE:evloom::evloom>)
endif()
foreach(part IN ITEMS run loader view real stacks clocks real_stacks real_clocks)
  add_test(NAME inspect.${part} COMMAND Python3::Interpreter -B -m unittest test_${part}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(inspect.${part} PROPERTIES TIMEOUT 180 ENVIRONMENT "${places}")
endforeach()
set_tests_properties(inspect.real_stacks PROPERTIES TIMEOUT 600)
set_tests_properties(inspect.real inspect.real_stacks inspect.real_clocks PROPERTIES LABELS extra)

if(TARGET evloom::evloom)
  inspected_program(planted_tasks planted_tasks.cpp evloom::evloom)
  target_compile_options(planted_tasks PRIVATE -O0)
  set_target_properties(planted_tasks PROPERTIES SKIP_BUILD_RPATH OFF)
  foreach(part IN ITEMS tasks real_tasks)
    add_test(NAME inspect.${part} COMMAND Python3::Interpreter -B -m unittest test_${part}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(inspect.${part} PROPERTIES TIMEOUT 180 ENVIRONMENT "${places}")
  endforeach()
  set_tests_properties(inspect.real_tasks PROPERTIES LABELS extra)
endif()
