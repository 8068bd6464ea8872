operator_sources += files(
  'admin.c',
)
