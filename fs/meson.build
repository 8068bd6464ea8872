core_sources = run_command('find', '.', '-name', '*.c', '-not', '-path', './cli/*', check: true).stdout().split()
cli_sources = run_command('find', 'cli', '-name', '*.c', check: true).stdout().split()

core_library = static_library('carrelfs', core_sources,
  include_directories: includes, dependencies: libraries)
core = declare_dependency(link_with: core_library,
  include_directories: includes, dependencies: libraries)

if cli_sources.length() > 0
  carrelfs = executable('carrelfs', cli_sources, dependencies: core, install: true)
endif
