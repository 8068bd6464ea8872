operator_sources += files(
  'allow.c',
  'bound.c',
  'census.c',
  'suggest.c',
)
