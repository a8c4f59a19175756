if(EVLOOM_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

# A failure that shows here too is not the other machine's.
add_executable(cross_exercise exercise.c)
target_link_libraries(cross_exercise PRIVATE evloom::ev Threads::Threads)
add_test(NAME cross.native COMMAND cross_exercise)
set_tests_properties(cross.native PROPERTIES TIMEOUT 120)

foreach(target IN ITEMS aarch64 s390x i686 i686-64bit-stat musl macos freebsd netbsd)
  add_test(NAME cross.${target} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${target})
  set_tests_properties(cross.${target} PROPERTIES LABELS "extra;thorough" TIMEOUT 900 COST 100)
endforeach()
