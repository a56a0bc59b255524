# `product` builds everything that is installed.
add_custom_target(product)
foreach(target backtrail backtrail-runtime backtrail_shared)
  if(TARGET ${target})
    add_dependencies(product ${target})
  endif()
endforeach()
