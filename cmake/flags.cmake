# gestalt_strict(TARGET): the warnings that all source, though not the tests, compiles under.
function(gestalt_strict target)
  set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes
      -Wmissing-prototypes -Wformat=2 -Wundef -Wvla -Wno-missing-field-initializers)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C>:${warnings}>"
                         "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall>")
  if(GESTALT_WERROR)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C>:-Werror>"
                           "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
  endif()
endfunction()

add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)

if(GESTALT_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitizers}>")
  add_link_options(${sanitizers})
  add_library(open_mpi_leaks OBJECT tests/sanitizer/open_mpi.c)
  target_link_libraries(open_mpi_leaks PRIVATE MPI::MPI_C)
  link_libraries(open_mpi_leaks)
endif()
