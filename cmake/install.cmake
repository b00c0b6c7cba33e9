# `cmake --install`, and the Debian packages that `cpack` makes of its two components.
include(CMakePackageConfigHelpers)

if(KEEL_CUDA)
  set(package keel-cuda)
  set(devices "NVIDIA cards and CPUs")
elseif(KEEL_HIP)
  set(package keel-rocm)
  set(devices "AMD cards and CPUs")
else()
  set(package keel)
  set(devices "CPUs")
endif()

# The licences of Keel and, where Debian has them, of the libraries that are linked into it.
function(keel_install_licences component name)
  install(FILES LICENSE DESTINATION share/doc/${name} RENAME copyright COMPONENT ${component})
  foreach(library libcli11-dev libfmt-dev libjpeg62-turbo-dev libpcre2-dev libpng-dev libspdlog-dev
          libtomlplusplus-dev libutf8proc-dev libwebp-dev libxxhash-dev nlohmann-json3-dev zlib1g-dev)
    install(FILES /usr/share/doc/${library}/copyright DESTINATION share/doc/${name}/licences
            RENAME ${library} COMPONENT ${component} OPTIONAL)
  endforeach()
endfunction()

# The program. Its recipes and its web page are built in.
if(KEEL_CUDA)
  set(device_access "# Loads the driver's modules, which the service itself may not.\n")
  string(APPEND device_access "ExecStartPre=-+/usr/bin/nvidia-modprobe -u -c=0")
elseif(KEEL_HIP)
  set(device_access "SupplementaryGroups=video render")
else()
  set(device_access "PrivateDevices=yes")
endif()
configure_file(packaging/keel.service.in keel.service @ONLY)
install(TARGETS keel RUNTIME DESTINATION bin COMPONENT program)
install(FILES ${PROJECT_BINARY_DIR}/keel.service DESTINATION lib/systemd/system COMPONENT program)
install(FILES packaging/keel.toml DESTINATION share/keel COMPONENT program)
install(FILES README.md DESTINATION share/doc/${package} COMPONENT program)
install(DIRECTORY docs DESTINATION share/doc/${package} COMPONENT program)
keel_install_licences(program ${package})

# The library.
write_basic_package_version_file(keel-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS keel_public EXPORT keel COMPONENT library)
install(EXPORT keel NAMESPACE keel:: FILE keel-config.cmake DESTINATION lib/cmake/keel
        COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/keel-config-version.cmake DESTINATION lib/cmake/keel
        COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/libkeel.a DESTINATION lib COMPONENT library)
install(DIRECTORY include/keel DESTINATION include COMPONENT library)
install(DIRECTORY examples DESTINATION share/doc/lib${package}-dev COMPONENT library)
keel_install_licences(library lib${package}-dev)

# What is opened at run time is recommended, since Keel starts without it.
set(recommended espeak-ng)
if(KEEL_FFMPEG)
  foreach(library avformat swresample)
    file(GLOB headers ${FFMPEG_INCLUDE_DIR}/lib${library}/version*.h)
    foreach(header ${headers})
      file(STRINGS ${header} line REGEX "^#define +LIB[A-Z]+_VERSION_MAJOR +[0-9]+")
      if(line MATCHES "([0-9]+)$")
        list(APPEND recommended lib${library}${CMAKE_MATCH_1})
      endif()
    endforeach()
  endforeach()
endif()
if(KEEL_HIP)
  list(APPEND recommended "libamdhip64-5 | hip-runtime-amd")
elseif(KEEL_CUDA)
  # Not recommended, which would bring kernel modules into a container.
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libcuda1 (>= 580) | libnvidia-compute-580")
endif()
list(JOIN recommended ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The Keel project" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "language and speech models on ${devices}")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME ${package})
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "A server for the OpenAI API, with a systemd unit.")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS ON)
foreach(script postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PROGRAM_PACKAGE_CONTROL_EXTRA
       ${PROJECT_SOURCE_DIR}/packaging/debian/${script})
endforeach()
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME lib${package}-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "A static C++ library, for CMake's find_package(keel).")
string(REGEX MATCH "^[0-9]+" compiler ${CMAKE_CXX_COMPILER_VERSION})
set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS libc6-dev)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  string(APPEND CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS ", libstdc++6 (>= ${compiler})")
endif()
if(KEEL_HUB)
  set(CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS ca-certificates)
  string(APPEND CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS ", libcurl4, ca-certificates")
endif()

# The three builds hold the same files, so installing one removes another.
foreach(field PROVIDES CONFLICTS REPLACES)
  set(CPACK_DEBIAN_PROGRAM_PACKAGE_${field} keel-program)
  set(CPACK_DEBIAN_LIBRARY_PACKAGE_${field} keel-library)
endforeach()

include(CPack)
