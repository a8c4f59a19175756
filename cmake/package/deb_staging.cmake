# Run by CPack on the staged package.
set(stage ${CPACK_TEMPORARY_DIRECTORY})
set(prefix ${CPACK_PACKAGING_INSTALL_PREFIX})

# The command, its completion and the man pages are linked from where the system looks for them.
file(GLOB_RECURSE files RELATIVE ${stage}${prefix}
  ${stage}${prefix}/bin/* ${stage}${prefix}/share/man/* ${stage}${prefix}/share/bash-completion/*)
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${stage}/usr/${folder})
  file(CREATE_LINK ${prefix}/${file} ${stage}/usr/${file} SYMBOLIC)
endforeach()

# These libraries are compiled into our binaries, and their licences ask that the notice goes along.
set(docs ${stage}/usr/share/doc/evloom)
file(MAKE_DIRECTORY ${docs})
file(CREATE_LINK ${prefix}/share/doc/evloom/LICENSE ${docs}/copyright SYMBOLIC)
foreach(library IN ITEMS liburing-dev libcli11-dev nlohmann-json3-dev)
  if(EXISTS /usr/share/doc/${library}/copyright)
    file(COPY_FILE /usr/share/doc/${library}/copyright ${docs}/copyright.${library})
  endif()
endforeach()
