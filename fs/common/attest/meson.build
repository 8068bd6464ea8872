common_sources += files(
  'dsse.c',
  'encoding.c',
  'key.c',
  'provenance.c',
  'statement.c',
  'verify.c',
)
