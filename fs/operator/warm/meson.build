operator_sources += files(
  'by-name.c',
  'collect.c',
  'operator.c',
  'overtaken.c',
  'project.c',
  'secrets.c',
  'session.c',
  'sources.c',
  'warm.c',
)
