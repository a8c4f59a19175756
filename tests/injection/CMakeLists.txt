# Only there are lstat64 and its like the same functions as lstat and its like.
if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  return()
endif()

if(NOT TARGET fault_kit)
  add_subdirectory(../faults faults EXCLUDE_FROM_ALL)
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS seams.c)
file(STRINGS seams.c definitions REGEX "^(SEAM|CASE)\\(")
list(TRANSFORM definitions REPLACE "^(SEAM\\([^,]*, |CASE\\()([a-z0-9_]+),.*" "\\2" OUTPUT_VARIABLE names)
list(APPEND names malloc free)
list(TRANSFORM names REPLACE "(.+)" "--redefine-sym=\\164=\\1" OUTPUT_VARIABLE aliases)
list(TRANSFORM names REPLACE "(.+)" "--redefine-sym=\\1=seam_\\1" OUTPUT_VARIABLE renames)

set(archive ${CMAKE_CURRENT_BINARY_DIR}/libev_with_seams.a)
add_custom_command(OUTPUT ${archive} DEPENDS ev_static seams.c
  COMMAND ${CMAKE_OBJCOPY} ${aliases} $<TARGET_FILE:ev_static> ${archive}
  COMMAND ${CMAKE_OBJCOPY} ${renames} ${archive})

add_executable(injection_cases seams.c workload.c ${archive})
target_link_libraries(injection_cases PRIVATE fault_kit ${archive})
set_target_properties(injection_cases PROPERTIES LINKER_LANGUAGE CXX)
add_dependencies(injection_cases fault_runner)

evloom_fault_test(injection PROGRAM injection_cases FILTER * JOBS 8 BACKENDS epoll)
evloom_fault_test(injection.thorough PROGRAM injection_cases FILTER * JOBS 8 LABELS extra
  BACKENDS epoll poll select)
set_property(TEST injection.thorough.epoll injection.thorough.poll injection.thorough.select
  APPEND PROPERTY ENVIRONMENT INJECTION_THOROUGH=1)
set_property(TEST injection.thorough.epoll injection.thorough.poll injection.thorough.select
  APPEND PROPERTY LABELS thorough)
