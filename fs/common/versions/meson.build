common_sources += files(
  'facts.c',
  'order.c',
  'ranges.c',
)

# Found by name, so that a new ecosystem needs no line here. test/run runs meson every time.
facts = run_command('sh', '-c', 'ls ../../../conf/ecosystems/*/facts.json', check: true)
configure_file(input: facts.stdout().split(), output: 'facts-rows.h', capture: true,
  command: [find_program('facts-rows'), '@INPUT@'])
