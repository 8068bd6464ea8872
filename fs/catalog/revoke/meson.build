catalog_sources += files(
  'advisories.c',
  'change.c',
  'check.c',
  'ranges.c',
  'report.c',
  'revoke.c',
  'rules.c',
  'undo.c',
)
