operator_sources += files(
  'check.c',
  'ranges.c',
  'revoke.c',
  'rules.c',
)
