operator_sources += files(
  'builder.c',
  'draft.c',
  'import.c',
  'packer.c',
  'prune.c',
  'repack.c',
  'usage.c',
)
