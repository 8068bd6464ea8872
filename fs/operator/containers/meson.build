operator_sources += files(
  'settings.c',
)
