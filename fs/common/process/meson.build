common_sources += files(
  'confine.c',
  'launch.c',
  'program.c',
  'syscalls.c',
)
