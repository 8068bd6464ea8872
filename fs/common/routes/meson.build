common_sources += files(
  'copies.c',
  'match.c',
  'parse.c',
  'url.c',
)
