common_sources += files(
  'confine.c',
  'program.c',
  'syscalls.c',
)
