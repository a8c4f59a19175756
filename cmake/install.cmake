# The installed tree names no absolute path, so it works under any --prefix and can be moved.

include(CMakePackageConfigHelpers)

set(package_sources ${CMAKE_CURRENT_LIST_DIR}/package)
set(package_output ${PROJECT_BINARY_DIR}/package)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/evloom)

file(RELATIVE_PATH libdir_to_includedir
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

function(evloom_install_pkg_config name)
  configure_file(${package_sources}/${name}.pc.in ${package_output}/${name}.pc @ONLY)
  install(FILES ${package_output}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install(TARGETS ev ev_static EXPORT evloom-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/ev.h include/ev++.h include/evx.h TYPE INCLUDE)
# In a folder of its own, because libevent has a header of the same name.
install(DIRECTORY include/libev TYPE INCLUDE)
evloom_install_pkg_config(libev)

if(TARGET evloom)
  # libevloom needs the evx functions, so it must find the libev.so.4 beside it, not the system's.
  set_property(TARGET evloom APPEND PROPERTY INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  install(TARGETS evloom EXPORT evloom-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY include/evloom TYPE INCLUDE PATTERN tls.hpp EXCLUDE PATTERN dns.hpp EXCLUDE
    PATTERN sim.hpp EXCLUDE PATTERN sim EXCLUDE)
  evloom_install_pkg_config(evloom)
endif()

if(TARGET evloom_sim)
  install(TARGETS evloom_sim EXPORT evloom-targets)
  install(FILES include/evloom/sim.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/evloom)
  install(DIRECTORY include/evloom/sim DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/evloom)
endif()

foreach(name IN ITEMS tls dns)
  if(TARGET evloom_${name})
    set_property(TARGET evloom_${name} APPEND PROPERTY INSTALL_RPATH $ORIGIN)
    install(TARGETS evloom_${name} EXPORT evloom-targets)
    install(FILES include/evloom/${name}.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/evloom)
    evloom_install_pkg_config(evloom-${name})
  endif()
endforeach()

install(EXPORT evloom-targets NAMESPACE evloom:: DESTINATION ${cmake_folder})
write_basic_package_version_file(${package_output}/evloom-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${package_sources}/evloom-config.cmake ${package_output}/evloom-config-version.cmake
  DESTINATION ${cmake_folder})

install(FILES man/evloom.3 DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)
if(TARGET evloom_cli)
  install(FILES man/evloom.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

if(evloom_stands_alone)
  include(${package_sources}/deb.cmake)
endif()
