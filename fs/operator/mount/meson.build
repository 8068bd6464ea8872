operator_sources += files(
  'mount.c',
  'unmount.c',
)
