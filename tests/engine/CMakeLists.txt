add_library(job_harness STATIC job.c values.c)
target_link_libraries(job_harness PUBLIC gestalt_testing)
