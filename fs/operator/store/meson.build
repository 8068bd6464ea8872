operator_sources += files(
  'bases.c',
  'keys.c',
  'log.c',
  'open.c',
  'revoked.c',
)
