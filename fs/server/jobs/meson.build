server_sources += files(
  'answer.c',
  'jobs.c',
  'snapshot.c',
)
