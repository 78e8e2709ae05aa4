# Programs use the public API alone.
function(gestalt_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE gpt_model resnet_model gestalt::gestalt m)
  gestalt_strict(${name})
endfunction()

# The GPT, without its command line, which the benchmarks and the tests share.
add_library(gpt_model STATIC examples/gpt/model.c examples/gpt/trainer.c examples/gpt/text.c
            examples/gpt/sample.c examples/gpt/plan.c examples/gpt/token_file.c
            examples/gpt/weights.c examples/gpt/config_file.c examples/gpt/names.c
            examples/gpt/parameters.c)
target_include_directories(gpt_model PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_link_libraries(gpt_model PRIVATE PkgConfig::JANSSON)
gestalt_strict(gpt_model)

# What the programs that train share: flags, checkpoints and signals.
set(training_sources examples/common/options.c examples/common/flags.c examples/common/progress.c
    examples/common/settings.c examples/common/report.c)

add_library(resnet_model STATIC examples/resnet/model.c)
target_include_directories(resnet_model PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
gestalt_strict(resnet_model)

gestalt_program(autocast examples/autocast.c)
gestalt_program(gpt examples/gpt/main.c examples/gpt/flags.c examples/gpt/export.c
                ${training_sources})
target_link_libraries(gpt PRIVATE PkgConfig::JANSSON)
gestalt_program(resnet examples/resnet/main.c examples/resnet/flags.c examples/resnet/dataset.c
                examples/resnet/network.c examples/resnet/trainer.c examples/resnet/classify.c
                ${training_sources})
gestalt_program(bench bench/main.c bench/measure.c bench/limits.c bench/gpt2.c bench/attention.c
                bench/norm.c bench/linear.c bench/memory.c bench/resnet.c bench/loader.c
                bench/boxing.c bench/profile.c bench/grouped.c examples/common/options.c)
gestalt_program(loss_curve bench/loss_curve.c)
gestalt_program(custom_op examples/custom_op.c)
