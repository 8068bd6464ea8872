operator_sources += files(
  'dot.c',
  'facts.c',
  'graph.c',
  'history.c',
  'report.c',
  'text.c',
  'trace.c',
)
