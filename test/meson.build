check = dependency('check')

support_sources = run_command('find', 'unit', '-name', '*.c', '-not', '-name', 'test-*', check: true).stdout().split()
support = static_library('support', support_sources, dependencies: [core, check])

foreach source : run_command('find', 'unit', '-name', 'test-*.c', check: true).stdout().split()
  name = import('fs').stem(source)
  test(name, executable(name, source, link_with: support, dependencies: [core, check]), timeout: 600)
endforeach
