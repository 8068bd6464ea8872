operator_sources += files(
  'builder.c',
  'draft.c',
  'import.c',
  'packer.c',
  'usage.c',
)
