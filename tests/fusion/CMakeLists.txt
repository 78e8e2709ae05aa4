add_library(fusion_programs STATIC program.c)
target_link_libraries(fusion_programs PUBLIC job_harness)

gestalt_test(fusion_random SOURCES random.c RANKS 1 3)
gestalt_test(fusion_savings SOURCES savings.c RANKS 1 2)
gestalt_test(fusion_loss SOURCES loss.c RANKS 1 4)
gestalt_test(fusion_training SOURCES training.c RANKS 1 3)
gestalt_test(fusion_overlap SOURCES overlap.c RANKS 3 4 6)
set(names random savings loss training overlap)

# NVRTC needs no GPU.
if(GESTALT_WITH_CUDA)
  gestalt_test(fusion_compiler SOURCES compiler.c DEVICES cpu)
  set_target_properties(test_fusion_compiler PROPERTIES ENABLE_EXPORTS ON)
  list(APPEND names compiler)
endif()
foreach(name ${names})
  target_link_libraries(test_fusion_${name} PRIVATE fusion_programs)
endforeach()
