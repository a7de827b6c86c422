get_filename_component(_tinyinfer_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET tinyinfer::tinyinfer)
  add_library(tinyinfer::tinyinfer SHARED IMPORTED)
  set_target_properties(tinyinfer::tinyinfer PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_tinyinfer_root}/include")
  if(WIN32)
    set_target_properties(tinyinfer::tinyinfer PROPERTIES
      IMPORTED_LOCATION "${_tinyinfer_root}/bin/tinyinfer.dll"
      IMPORTED_IMPLIB "${_tinyinfer_root}/lib/tinyinfer.lib")
  else()
    set_target_properties(tinyinfer::tinyinfer PROPERTIES
      IMPORTED_LOCATION "${_tinyinfer_root}/lib/libtinyinfer${CMAKE_SHARED_LIBRARY_SUFFIX}")
  endif()
endif()
unset(_tinyinfer_root)
