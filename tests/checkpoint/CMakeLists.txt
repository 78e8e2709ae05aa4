gestalt_test(checkpoint_format SOURCES format.c DEVICES cpu)
gestalt_test(checkpoint_weights SOURCES weights.c RANKS 1 3 4)
gestalt_test(checkpoint_refusals SOURCES refusals.c RANKS 1 3 DEVICES cpu)
gestalt_test(checkpoint_resume SOURCES resume.c RANKS 1 3)
gestalt_test(checkpoint_checksums SOURCES checksums.c RANKS 1 3 DEVICES cpu)
add_executable(test_checkpoint_driver driver.c)
add_executable(test_checkpoint_saver saver.c)

add_library(checkpoint_support OBJECT disk.c run.c)
target_link_libraries(checkpoint_support PUBLIC job_harness)
foreach(name weights refusals resume checksums driver saver)
  target_link_libraries(test_checkpoint_${name} PRIVATE checkpoint_support)
endforeach()

function(checkpoint_script name script ranks)
  gestalt_add_script_test(checkpoint_${name} cpu ${ranks} ${peers_python} -B
                          ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                          cpu ${MPIEXEC_EXECUTABLE} ${ARGN})
endfunction()

checkpoint_script(files test_files.py 3)
checkpoint_script(sharing test_sharing.py 2)
if(GESTALT_PROGRAMS)
  add_executable(test_checkpoint_logits logits.c)
  target_link_libraries(test_checkpoint_logits PRIVATE gpt_model gestalt::gestalt m)
  checkpoint_script(libraries test_peers.py 2 Libraries)
  checkpoint_script(real_gpt2 test_peers.py 2 RealGpt2)
endif()
