find_package(Threads REQUIRED)

# Defines the target dep::NAME, or stops with the package to install.
function(require_library name header library package)
  find_path(${name}_INCLUDE ${header})
  find_library(${name}_LIBRARY ${library})
  if(NOT ${name}_INCLUDE OR NOT ${name}_LIBRARY)
    message(FATAL_ERROR "lib${library} or ${header} is missing. Install it: apt install ${package}")
  endif()
  add_library(dep::${name} UNKNOWN IMPORTED)
  set_target_properties(dep::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE})
endfunction()

require_library(zydis Zydis/Zydis.h Zydis libzydis-dev)
require_library(capstone capstone/capstone.h capstone libcapstone-dev)
require_library(opencsd opencsd/c_api/opencsd_c_api.h opencsd_c_api libopencsd-dev)
require_library(zstd zstd.h zstd libzstd-dev)
require_library(xxhash xxhash.h xxhash libxxhash-dev)
require_library(dw elfutils/libdwfl.h dw libdw-dev)
require_library(elf gelf.h elf libelf-dev)
require_library(iberty libiberty/demangle.h iberty libiberty-dev)
require_library(jansson jansson.h jansson libjansson-dev)
require_library(sqlite sqlite3.h sqlite3 libsqlite3-dev)
